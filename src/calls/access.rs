//! A connection with the values of its secrets put in.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use url::Url;

use super::network::{Network, Pem};
use super::prepared::header_value;
use super::token::{Client, TokenSource};
use crate::engine::{Redactor, SecretValues};
use crate::lang::{SecretRef, Text, UrlTemplate, percent_encode};
use crate::model::{Auth, AuthType, Connection, Failure, Tls};

#[derive(PartialEq)]
pub struct Access {
    /// No request leaves it, and each has its query.
    pub(super) base: Url,
    /// With `Authorization`, unless that takes a grant.
    pub(super) headers: HeaderMap,
    pub grant: Option<Grant>,
    tls: Option<Pem>,
    /// What its requests hold that the runs which make them are not to learn.
    credentials: Vec<String>,
}

/// How a bearer token is come by.
#[derive(PartialEq)]
pub enum Grant {
    Fetched(Box<TokenSource>),
    Identity { audience: String },
}

struct Revealer<'a>(&'a dyn SecretValues);

impl Revealer<'_> {
    /// The loader has seen to it that what a type of `auth` needs is there.
    fn text(&self, text: Option<&Text>) -> Result<String, String> {
        text.map_or(Ok(String::new()), |text| text.reveal(|secret| self.0.value_of(secret)))
    }

    fn url(&self, url: Option<&UrlTemplate>) -> Result<Url, String> {
        let mut url = url.ok_or("an address is missing")?.reveal(|secret| self.0.value_of(secret))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("its address holds a user or a password; give those under auth".into());
        }
        url.set_fragment(None);
        Ok(url)
    }

    /// A default stands in the config, and so is no secret.
    fn secrets_in(&self, text: &Text) -> Vec<String> {
        let set = |secret: &SecretRef| self.0.value_of(&SecretRef { name: secret.name.clone(), default: None }).ok();
        text.secrets().filter_map(set).collect()
    }

    fn pem(&self, tls: &Tls) -> Result<Option<Pem>, String> {
        let [ca, certificate, key] =
            [&tls.ca, &tls.certificate, &tls.key].map(|it| it.as_ref().map(|text| self.text(Some(text))).transpose());
        let (ca, identity) = (ca?, certificate?.zip(key?).map(|(certificate, key)| format!("{certificate}\n{key}\n")));
        Ok((ca.is_some() || identity.is_some()).then_some(Pem { ca, identity }))
    }
}

impl Access {
    pub fn new(name: &str, connection: &Connection, secrets: &dyn SecretValues) -> Result<Self, Failure> {
        Self::reveal(connection, &Revealer(secrets)).map_err(|problem| Self::unusable(name, &problem))
    }

    pub(super) fn unusable(name: &str, problem: &str) -> Failure {
        Failure::data(format!("the connection {name} cannot be used: {problem}"))
    }

    fn reveal(connection: &Connection, values: &Revealer) -> Result<Self, String> {
        let base = values.url(Some(&connection.url))?;
        let origin = base.origin().ascii_serialization();
        // A host's name is no credential, and answers are full of addresses that a run has to follow.
        let mut credentials = values.secrets_in(connection.url.text());
        credentials.retain(|secret| !origin.contains(secret.trim_end_matches('/')));
        let mut headers = HeaderMap::new();
        for (name, text) in &connection.headers {
            let header = HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
            headers.insert(header, header_value(name, values.text(Some(text))?)?);
            credentials.extend(values.secrets_in(text));
        }
        let mut access = Self { base, headers, grant: None, tls: values.pem(&connection.tls)?, credentials };
        connection.auth.iter().try_for_each(|auth| access.add_auth(auth, values)).map(|()| access)
    }

    fn add_auth(&mut self, auth: &Auth, values: &Revealer) -> Result<(), String> {
        let text = |text: &Option<Text>| values.text(text.as_ref());
        let (scheme, proof) = match auth.r#type {
            AuthType::Bearer => ("Bearer", text(&auth.token)?.trim().into()),
            AuthType::Basic => {
                ("Basic", BASE64_STANDARD.encode([text(&auth.username)?, text(&auth.password)?].join(":")))
            }
            _ => {
                let proofs = auth.client_secret.iter().chain(&auth.private_key);
                self.credentials.extend(proofs.flat_map(|text| values.secrets_in(text)));
                return self.grant_of(auth, values).map(|grant| self.grant = Some(grant));
            }
        };
        self.headers.insert(AUTHORIZATION, header_value("Authorization", format!("{scheme} {proof}"))?);
        self.credentials.extend(auth.texts().flat_map(|(_, text)| values.secrets_in(text)).chain([proof]));
        Ok(())
    }

    fn grant_of(&self, auth: &Auth, values: &Revealer) -> Result<Grant, String> {
        let text = |text: &Option<Text>| values.text(text.as_ref());
        let source = match auth.r#type {
            AuthType::Oauth2 => TokenSource::Oauth2 {
                url: values.url(auth.token_url.as_ref())?,
                client_id: text(&auth.client_id)?,
                client: match auth.private_key {
                    Some(_) => Client::Key { pem: text(&auth.private_key)?, id: auth.key_id.clone() },
                    None => Client::Secret(text(&auth.client_secret)?, auth.client_auth),
                },
                scopes: auth.scopes.clone(),
                audience: auth.audience.clone(),
            },
            AuthType::GithubApp => {
                let (mut url, installation) = (self.base.clone(), percent_encode(text(&auth.installation_id)?.trim()));
                let base = self.base.path().trim_end_matches('/');
                url.set_path(&format!("{base}/app/installations/{installation}/access_tokens"));
                url.set_query(None);
                TokenSource::GithubApp { url, app_id: text(&auth.app_id)?.trim().into(), pem: text(&auth.private_key)? }
            }
            _ => return Ok(Grant::Identity { audience: auth.audience.clone().unwrap_or_default() }),
        };
        Ok(Grant::Fetched(source.into()))
    }

    /// Takes its credentials, and these tokens, out of an answer.
    pub fn redactor<'a>(&'a self, tokens: impl IntoIterator<Item = &'a str>) -> Redactor {
        Redactor::of_credentials(self.credentials.iter().map(String::as_str).chain(tokens))
    }

    pub fn has_own_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// The client for its own TLS, if it has any. It is slow to make.
    pub fn own_network(&self, name: &str, usual: &Network) -> Result<Option<Network>, Failure> {
        self.tls.as_ref().map(|pem| usual.with_tls(pem)).transpose().map_err(|problem| Self::unusable(name, &problem))
    }
}
