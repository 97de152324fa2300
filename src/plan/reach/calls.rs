//! The hosts that are newly called, the secrets that newly go to each, and new requests through connections.

use std::collections::BTreeMap;

use super::addresses::{Address, covers};
use super::side::Side;
use super::{Comparison, ReachKind, title};
use crate::lang::{Root, Template, Text};
use crate::model::proto::qhook;
use crate::model::{Call, Connection, Key, Kind, Protocol, Step, Tree};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Credential {
    Secret(String),
    /// A signature or a token that is made with this secret, which itself stays here.
    Proof(String),
    /// An identity token for this audience.
    Identity(String),
    RunToken,
}

/// Something that a run can do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Deed {
    Calls(String),
    Sends {
        credential: Credential,
        host: String,
    },
    Requests {
        connection: String,
        method: String,
        path: String,
    },
    /// A child that the reader may not read.
    Runs(Key),
}

/// Each with the first workflow that does it.
type Deeds<'a> = BTreeMap<Deed, &'a Key>;

fn secrets<'a>(texts: impl IntoIterator<Item = &'a Text>) -> impl Iterator<Item = String> {
    texts.into_iter().flat_map(Text::secrets).map(|secret| secret.name.clone())
}

fn sending(credentials: impl Iterator<Item = Credential>, host: &str) -> impl Iterator<Item = Deed> {
    credentials.map(|credential| Deed::Sends { credential, host: host.into() })
}

fn of_address(address: &Address, host: &str) -> Vec<Deed> {
    let sent = address.secrets.iter().map(|secret| Credential::Secret(secret.name.clone()));
    sending(sent, host).chain([Deed::Calls(host.into())]).collect()
}

/// What any call through it does.
fn of_connection(connection: &Connection) -> Vec<Deed> {
    let address = Address::of(&connection.url);
    let mut deeds = of_address(&address, &address.host);
    let mut hosts = vec![address.host.clone()];
    deeds.extend(sending(secrets(connection.headers.values()).map(Credential::Secret), &address.host));
    if let Some(auth) = &connection.auth {
        let issuer = auth.token_url.as_ref().map(Address::of);
        deeds.extend(issuer.iter().flat_map(|issuer| of_address(issuer, &issuer.host)));
        hosts.extend(issuer.map(|issuer| issuer.host));
        let (taker, sent) =
            (&hosts[hosts.len() - 1], auth.texts().filter(|(it, _)| !matches!(*it, "token_url" | "private_key")));
        deeds.extend(sending(secrets(sent.map(|(_, text)| text)).map(Credential::Secret), taker));
        deeds.extend(sending(secrets(&auth.private_key).map(Credential::Proof), taker));
        let proofs = secrets(auth.client_secret.iter().chain(&auth.private_key)).map(Credential::Proof);
        let identity = connection.identity_audience().map(|audience| Credential::Identity(audience.into()));
        deeds.extend(sending(proofs.chain(identity), &address.host));
    }
    for host in &hosts {
        deeds.extend(sending(secrets(&connection.tls.certificate).map(Credential::Secret), host));
        deeds.extend(sending(secrets(&connection.tls.key).map(Credential::Proof), host));
    }
    deeds
}

/// Where a call goes: its connection unless that is hidden, and its host. `None` if its connection does not exist.
fn destination<'a>(side: &Side<'a>, call: &Call, own: &Address) -> Option<(Option<&'a Connection>, String)> {
    let Some(key) = call.connection.as_ref().map(|name| Key::new(Kind::Connection, name)) else {
        return Some((None, own.host.clone()));
    };
    match side.connection(&key) {
        Some(connection) => Some((Some(connection), Address::of(&connection.url).host)),
        None => side.hides(&key).then(|| (None, format!("the host of the {key}"))),
    }
}

/// Its method and its path.
fn operation(call: &Call, own: Address) -> (String, String) {
    match &call.protocol {
        Protocol::Http { method, .. } => (method.to_string(), if own.path.is_empty() { "/".into() } else { own.path }),
        Protocol::Grpc(method) => {
            ("gRPC".into(), method.as_ref().map_or(qhook::PATH.trim_start_matches('/'), |it| &it.name).into())
        }
    }
}

/// What tells each of the step's calls from others, whatever the step is called.
pub fn requests(side: &Side, step: &Step) -> impl Iterator<Item = String> {
    step.calls().filter_map(|call| {
        let own = Address::of(&call.url);
        let (connection, host) = destination(side, call, &own)?;
        let (base, (method, path)) = (connection.map(|it| Address::of(&it.url).path), operation(call, own));
        Some(format!("{method} {host}{}{path}", base.unwrap_or_default().trim_end_matches('/')))
    })
}

fn of_call(side: &Side, call: &Call) -> Vec<Deed> {
    let own = Address::of(&call.url);
    let Some((connection, host)) = destination(side, call, &own) else { return Vec::new() };
    let mut deeds = of_address(&own, &host);
    deeds.extend(connection.into_iter().flat_map(of_connection));
    let headers = call.headers.iter().filter(|(name, _)| connection.is_none_or(|it| it.reserves(name).is_none()));
    let headers = headers.map(|(_, text)| text);
    let templates = call.input.iter().filter(|_| call.has_body()).chain(call.query.iter().map(|query| &query.0));
    let sent = secrets(headers.clone().chain(templates.clone().flat_map(Template::texts))).map(Credential::Secret);
    let mut exprs = headers.chain([call.url.text()]).flat_map(Text::exprs).chain(templates.flat_map(Template::exprs));
    let token = exprs.any(|expr| expr.path().is_some_and(|path| *path.root() == Root::RunToken));
    let others = secrets(call.signing_key()).map(Credential::Proof).chain(token.then_some(Credential::RunToken));
    deeds.extend(sending(sent.chain(others), &host));
    let (method, path) = operation(call, own);
    deeds.extend(call.connection.as_ref().map(|name| Deed::Requests { connection: name.to_string(), method, path }));
    deeds
}

/// Those of a workflow with its children, or of a hook's target.
fn of_runs<'a>(side: &Side<'a>, key: &'a Key) -> Deeds<'a> {
    let root = side.hook(key).map_or_else(|| key.clone(), |hook| Key::runnable(&hook.workflow));
    let mut deeds = Deeds::from_iter((root != *key && side.hides(&root)).then(|| (Deed::Runs(root.clone()), key)));
    let mut family = side.family(&root);
    family.sort_by_key(|member| *member.key != root);
    for (member, (step, _)) in family.iter().flat_map(|member| member.flow.reached.iter().map(move |it| (member, it))) {
        let hidden = step.child().map(Key::runnable).filter(|child| side.hides(child)).map(Deed::Runs);
        for deed in step.calls().flat_map(|call| of_call(side, call)).chain(hidden) {
            deeds.entry(deed).or_insert(member.key);
        }
    }
    deeds
}

fn of_repository(tree: &Tree) -> Vec<Deed> {
    let Some(git) = &tree.git else { return Vec::new() };
    // Either `scheme://user@host/path` or `user@host:path`.
    let (rest, end) = git.split_once("://").map_or((&**git, ':'), |(_, rest)| (rest, '/'));
    let host = rest.split(end).next().and_then(|authority| authority.rsplit('@').next()).unwrap_or_default();
    let host = if git.starts_with("http://") { format!("http://{host}") } else { host.into() };
    let sent = secrets(tree.token.iter().chain(&tree.username)).map(Credential::Secret);
    let deeds =
        sending(sent.chain(secrets(&tree.ssh_key).map(Credential::Proof)), &host).chain([Deed::Calls(host.clone())]);
    deeds.filter(|_| !tree.reads_local_repository()).collect()
}

fn was_done(deed: &Deed, before: &Deeds) -> bool {
    before.contains_key(deed)
        || match deed {
            Deed::Sends { credential: Credential::Proof(name), host } => {
                before.contains_key(&Deed::Sends { credential: Credential::Secret(name.clone()), host: host.clone() })
            }
            Deed::Requests { connection, method, path } => before.keys().any(|old| {
                matches!(old, Deed::Requests { connection: a, method: b, path: c } if (a, b) == (connection, method) && covers(c, path))
            }),
            _ => false,
        }
}

impl<'a> Comparison<'a> {
    pub(super) fn compare_calls(&mut self, key: &'a Key) {
        self.note_new(key, &of_runs(self.before, key), &of_runs(self.after, key));
    }

    /// Live runs and `connections check` use a connection too, whichever workflows do.
    pub(super) fn compare_connection(&mut self, key: &'a Key) {
        let Some((old, new)) = self.before.connection(key).zip(self.after.connection(key)) else { return };
        let [before, after] = [old, new].map(|it| of_connection(it).into_iter().map(|deed| (deed, key)).collect());
        self.note_new(key, &before, &after);
        let ([from, to], subject) = ([old, new].map(|it| Address::of(&it.url)), title(key));
        let but_for_its_url = Connection { url: old.url.clone(), ..new.clone() };
        let moved = (from.path.trim_end_matches('/') != to.path.trim_end_matches('/'))
            .then(|| format!("now makes its requests below {}{}", to.host, to.path));
        let rerouted = but_for_its_url
            .leads_elsewhere_than(old)
            .then(|| "may now lead to another server, by its headers or its tls.ca".into());
        let [had, has] = [old, new].map(|it| it.auth.as_ref().map_or(&[][..], |auth| &auth.scopes));
        let scopes =
            has.iter().filter(|scope| !had.contains(scope)).map(|scope| format!("now asks for the scope {scope}"));
        for change in moved.into_iter().chain(rerouted).chain(scopes) {
            self.note(ReachKind::Connection, key, format!("{subject} {change}"));
        }
    }

    pub(super) fn compare_repository(&mut self, key: &'a Key) {
        let [before, after] = [self.before, self.after].map(|side| {
            side.get(key).and_then(|it| it.tree()).into_iter().flat_map(of_repository).map(|deed| (deed, key)).collect()
        });
        self.note_new(key, &before, &after);
    }

    fn note_new(&mut self, key: &Key, before: &Deeds, after: &Deeds) {
        let subject = title(key);
        for (deed, doer) in after.iter().filter(|(deed, _)| !was_done(deed, before)) {
            let (kind, message) = match deed {
                Deed::Calls(host) => (ReachKind::Host, format!("{subject} now calls {host}")),
                Deed::Runs(child) => (
                    ReachKind::Host,
                    format!("{subject} now makes the calls of {}, which you may not read", title(child)),
                ),
                Deed::Requests { connection, method, path } => {
                    (ReachKind::Connection, format!("{subject} now makes {method} {path} through {connection}"))
                }
                Deed::Sends { credential, host } => {
                    let what = match credential {
                        Credential::Secret(name) => name.clone(),
                        Credential::Proof(name) => format!("a token or a signature made with {name}"),
                        Credential::Identity(audience) => format!("an identity token for {audience}"),
                        Credential::RunToken => "the run's own token".into(),
                    };
                    (ReachKind::Secret, format!("{what} is now sent to {host} by {subject}"))
                }
            };
            self.note(kind, key, if *doer == key { message } else { format!("{message}, in {}", title(doer)) });
        }
    }
}
