//! What a daemon keeps of each connection from one call to the next: its secrets' values, its client and its token.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::identity::Claims;
use super::{Secrets, Writer, now, shutting_down, signing_key};
use crate::base::{Duration, Error, ErrorKind, Time};
use crate::calls::{Access, Grant, Network, Token, TokenSource};
use crate::engine::Redactor;
use crate::model::{Connection, ErrorType, Failure, TIMEOUT};

/// A token is not used for the last fifth of its life, or for this long if that is less.
const EARLIEST_RENEWAL: Duration = Duration::seconds(60);

type Fetched = Result<Arc<Bearer>, Failure>;

#[derive(Default)]
pub(super) struct Links(Mutex<HashMap<String, Known>>);

/// A link, and what it was last seen to be right for.
struct Known {
    link: Arc<Link>,
    connection: Arc<Connection>,
    secrets: Arc<Secrets>,
}

/// It lasts until the connection, or one of its secrets, changes.
pub(super) struct Link {
    name: String,
    pub access: Access,
    redactor: Arc<Redactor>,
    own_network: OnceCell<Result<Option<Network>, Failure>>,
    /// What came of the last request for a token, and when.
    fetched: Mutex<Option<(Instant, Fetched)>>,
    fetching: tokio::sync::Mutex<()>,
}

pub(super) struct Bearer {
    pub header: HeaderValue,
    token: String,
    /// It knows this token and the one before, beside the connection's secrets.
    redactor: Arc<Redactor>,
    good_until: Time,
}

impl Links {
    pub fn get(&self, name: &str, connection: &Arc<Connection>, secrets: &Arc<Secrets>) -> Result<Arc<Link>, Failure> {
        let mut all = self.0.lock();
        let link = match all.get(name) {
            Some(it) if Arc::ptr_eq(&it.connection, connection) && Arc::ptr_eq(&it.secrets, secrets) => {
                return Ok(it.link.clone());
            }
            known => {
                let access = Access::new(name, connection, &**secrets)?;
                let same = known.map(|it| it.link.clone()).filter(|link| link.access == access);
                same.unwrap_or_else(|| Link::new(name, access).into())
            }
        };
        all.insert(name.into(), Known { link: link.clone(), connection: connection.clone(), secrets: secrets.clone() });
        Ok(link)
    }
}

impl Link {
    fn new(name: &str, access: Access) -> Self {
        let (redactor, (own_network, fetched, fetching)) = (access.redactor([]).into(), Default::default());
        Self { name: name.into(), access, redactor, own_network, fetched, fetching }
    }

    /// For the answer to a request with this token.
    pub fn redactor(&self, bearer: Option<&Bearer>) -> Arc<Redactor> {
        bearer.map_or(&self.redactor, |bearer| &bearer.redactor).clone()
    }

    pub async fn network<'a>(&'a self, usual: &'a Network) -> Result<&'a Network, Failure> {
        if !self.access.has_own_tls() {
            return Ok(usual);
        }
        let build = async || tokio::task::block_in_place(|| self.access.own_network(&self.name, usual));
        let own = self.own_network.get_or_init(build).await.as_ref().map_err(Failure::clone)?;
        Ok(own.as_ref().unwrap_or(usual))
    }

    /// The cached token, unless that is old or has been `refused`. Those who wait for one request share what comes of it.
    pub async fn fetched_token(
        &self,
        source: &TokenSource,
        refused: Option<&Arc<Bearer>>,
        (network, timeout): (&Network, Duration),
        writer: &Writer,
    ) -> Result<Arc<Bearer>, Failure> {
        let asked = Instant::now();
        let known = || {
            let is_good = |it: &Arc<Bearer>| now() < it.good_until && refused.is_none_or(|bad| !Arc::ptr_eq(bad, it));
            let last = self.fetched.lock().clone();
            last.filter(|(at, outcome)| *at > asked || outcome.as_ref().is_ok_and(is_good)).map(|(_, outcome)| outcome)
        };
        if let Some(outcome) = known() {
            return outcome;
        }
        let _turn = self.fetching.lock().await;
        if let Some(outcome) = known() {
            return outcome;
        }
        let began = now();
        let outcome = match Box::pin(source.fetch(&self.name, network, timeout, began)).await {
            Ok(token) => Ok(self.take_in(token, began, writer).await),
            Err(failure) => Err(failure),
        };
        *self.fetched.lock() = Some((Instant::now(), outcome.clone()));
        outcome
    }

    /// A token is known to redaction before it is sent anywhere.
    async fn take_in(&self, Token { value, lifetime }: Token, began: Time, writer: &Writer) -> Arc<Bearer> {
        let (learnt, before) = (value.clone(), writer.snapshot().secrets.clone());
        let after = Arc::new(tokio::task::block_in_place(|| before.with_token(&value)));
        let learning = writer.write(move |work| {
            work.learn_token(&learnt, &before, &after);
            Ok(())
        });
        // If the store is failing, the call's own answer is still redacted.
        drop(learning.done().await);
        let earlier = self.fetched.lock().clone().and_then(|(_, outcome)| outcome.ok());
        let redactor = self.access.redactor(earlier.iter().map(|it| &*it.token).chain([&*value])).into();
        let good_until = began + lifetime - Duration::millis(lifetime.as_millis() / 5).min(EARLIEST_RENEWAL);
        Bearer { header: bearer_header(&value), token: value, redactor, good_until }.into()
    }

    /// A new token for each request, which the redactor knows by its start.
    pub async fn identity_token(&self, claims: Claims, writer: &Writer) -> Result<Arc<Bearer>, Failure> {
        let writer = writer.clone();
        let signed = tokio::task::spawn_blocking(move || claims.sign(&*signing_key(&writer)?, now())).await;
        let signed = signed.unwrap_or_else(|_| Err(shutting_down()));
        let token = signed.map_err(|error| no_identity(&self.name, &error))?;
        let redactor = self.access.redactor([&*token]).into();
        Ok(Bearer { header: bearer_header(&token), token, redactor, good_until: Time::default() }.into())
    }
}

fn no_identity(connection: &str, error: &Error) -> Failure {
    let r#type = if error.kind == ErrorKind::Unavailable { ErrorType::Network } else { ErrorType::Data };
    Failure::new(r#type, format!("cannot make an identity token for the connection {connection}: {error}"))
}

fn bearer_header(token: &str) -> HeaderValue {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).expect("a token is visible ASCII");
    header.set_sensitive(true);
    header
}

/// Gets a connection's credentials afresh, and says what it has got. It blocks.
pub fn check_credentials(
    name: &str,
    connection: &Connection,
    usual: &Network,
    writer: &Writer,
) -> Result<String, Failure> {
    let access = Access::new(name, connection, &*writer.snapshot().secrets)?;
    let own = access.own_network(name, usual)?;
    Ok(match &access.grant {
        None => "all that it needs is set; only a call can tell whether the service takes that".into(),
        Some(Grant::Identity { audience }) => {
            signing_key(writer).map_err(|error| no_identity(name, &error))?;
            format!("its tokens for {audience} can be signed")
        }
        Some(Grant::Fetched(source)) => {
            let fetch = source.fetch(name, own.as_ref().unwrap_or(usual), connection.timeout.unwrap_or(TIMEOUT), now());
            format!(
                "it got a token that lasts {}",
                tokio::runtime::Handle::current().block_on(fetch)?.lifetime.rounded()
            )
        }
    })
}
