//! Who is calling, and the one place where they are refused.

use super::Service;
use crate::base::{Error, ErrorKind, Id, Result, Time, shortened};
use crate::engine::Voter;
use crate::model::token::{Token, TokenKind};
use crate::model::{self, Actor, Key, OWNER, Permission, PrincipalType, State, TreeName};
use crate::plan::edit::existing;
use crate::runtime::{Snapshot, Work, now};
use crate::store::Refusal;

/// How many missing permissions a refusal's sentence names. Its `missing` has them all.
const MOST_NAMED: usize = 20;

#[derive(Clone, Debug)]
pub struct Caller {
    pub actor: Actor,
    /// The id and expiry of the stored token that was used, if one was.
    pub(super) token: Option<(Id, Option<Time>)>,
    /// Set if a run's token was used. What it starts inherits the hop.
    pub(super) hop: Option<u32>,
}

impl Caller {
    /// For what the daemon does by itself.
    pub fn internal(actor: Actor) -> Self {
        Self { actor, token: None, hop: None }
    }

    /// Who is really asking, whoever they act as.
    pub(super) fn real(&self, state: &State) -> Self {
        Self { actor: state.actor(self.actor.via.as_ref().unwrap_or(&self.actor.subject)), ..self.clone() }
    }

    pub(super) fn voter(&self, snapshot: &Snapshot) -> Result<Voter> {
        let token =
            self.token.map(|(id, _)| snapshot.tokens.get(&id).ok_or_else(|| unauthenticated("the token is revoked")));
        let makers = token.transpose()?.into_iter().flat_map(|token| snapshot.lineage(token)).map(|link| &link.subject);
        let behind = makers.chain(&self.actor.via).cloned().collect();
        Ok(Voter { subject: self.actor.subject.clone(), behind, is_run: self.hop.is_some() })
    }

    /// The actor with the permissions that it has in `state`.
    pub fn actor_in(&self, state: &State) -> Actor {
        Actor { via: self.actor.via.clone(), ..state.actor(&self.actor.subject) }
    }
}

fn unauthenticated(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unauthenticated, message)
}

impl Service {
    /// Only a run's token needs the store, and then for one row.
    pub fn authenticate(&self, token: Option<&str>) -> Result<Caller> {
        let text = token
            .ok_or_else(|| unauthenticated("this needs a bearer token; `hookwright token create SUBJECT` makes one"))?;
        let token: Token = text.trim().parse().map_err(|()| unauthenticated("the token is not one of hookwright's"))?;
        let snapshot = self.snapshot();
        if token.is(&self.owner_token) {
            return Ok(Caller::internal(snapshot.state().actor(OWNER)));
        }
        if token.kind == TokenKind::Api {
            let stored = snapshot.check_token(&token, now()).map_err(unauthenticated)?;
            return Ok(Caller {
                actor: snapshot.state().actor(&stored.subject),
                token: Some((stored.id, stored.expires_at)),
                hop: None,
            });
        }
        // This may be the network's thread, and all readers may be busy.
        let run = tokio::task::block_in_place(|| self.store.read(|tx| tx.run(token.id)))?;
        let run = run.filter(|run| run.token().is(&token) && !run.status.has_ended());
        let (subject, hop) = run
            .and_then(|run| Some((run.principal?, run.state.origin.hop)))
            .ok_or_else(|| unauthenticated("the token is unknown, or its run has ended"))?;
        let is_user = snapshot.state().principal(&subject).is_some_and(|it| it.r#type == PrincipalType::User);
        if let Some(fault) = snapshot.state().inactive(&subject).or(is_user.then_some("is a user now")) {
            return Err(unauthenticated(format!("the token no longer works, since {subject} {fault}")));
        }
        Ok(Caller { actor: snapshot.state().actor(&subject), token: None, hop: Some(hop) })
    }

    /// `--as`: the caller, who must hold `needed`, goes on with only the subject's permissions.
    pub fn act_as(&self, caller: Caller, subject: &str, needed: Option<Permission>) -> Result<Caller> {
        self.require(&caller, needed, format_args!("act as {subject}"))?;
        let snapshot = self.snapshot();
        if subject != OWNER {
            existing(snapshot.state(), &Key::new(model::Kind::Principal, subject))?;
        }
        Ok(Caller { actor: Actor { via: Some(caller.actor.subject), ..snapshot.state().actor(subject) }, ..caller })
    }

    /// `action` completes the sentence "… may not".
    pub fn require(
        &self,
        caller: &Caller,
        needs: impl IntoIterator<Item = Permission>,
        action: impl std::fmt::Display,
    ) -> Result<()> {
        let missing: Vec<Permission> = needs.into_iter().filter(|needed| !caller.actor.holds(needed)).collect();
        if missing.is_empty() { Ok(()) } else { Err(self.refuse(&caller.actor, action.to_string(), &missing)) }
    }

    /// For what goes on with only that part of `pattern` which the caller holds, as a list does.
    pub(super) fn require_some(
        &self,
        caller: &Caller,
        pattern: Permission,
        action: impl std::fmt::Display,
    ) -> Result<()> {
        if caller.actor.holds_some(&pattern) { Ok(()) } else { self.require(caller, [pattern], action) }
    }

    /// The refusal is on the tree's own list too.
    pub(super) fn require_on(&self, tree: &TreeName, caller: &Caller, needed: Permission, action: &str) -> Result<()> {
        if caller.actor.holds(&needed) {
            return Ok(());
        }
        let action = if tree.is_root() { action.into() } else { format!("{action} ({})", tree.title()) };
        Err(self.refuse_on(Some(tree), &caller.actor.to_string(), action, &[needed]))
    }

    /// For all that a run's token cannot do, whatever its principal holds.
    pub(super) fn require_in_person(
        &self,
        caller: &Caller,
        needs: impl IntoIterator<Item = Permission>,
        action: impl std::fmt::Display,
    ) -> Result<()> {
        if caller.hop.is_some() {
            let action =
                format!("{action} with a run's token, which can only read, send events, and start and approve runs");
            return Err(self.refuse(&caller.actor, action, &[]));
        }
        self.require(caller, needs, action)
    }

    /// The answer does not wait for the record, so a store that fails cannot turn a refusal into something else.
    pub(super) fn refuse(&self, actor: &Actor, action: String, missing: &[Permission]) -> Error {
        self.refuse_on(None, &actor.to_string(), action, missing)
    }

    pub(super) fn refuse_on(
        &self,
        tree: Option<&TreeName>,
        actor: &str,
        action: String,
        missing: &[Permission],
    ) -> Error {
        let error = forbidden(actor, &action, missing);
        let (tree, actor, missing) = (tree.cloned(), actor.to_owned(), error.missing.clone());
        drop(self.writer.write(move |work| record_refusal(work, tree.as_ref(), &actor, &action, &missing)));
        error
    }
}

pub(super) fn forbidden(actor: &str, action: &str, missing: &[Permission]) -> Error {
    let missing = Vec::from_iter(missing.iter().map(Permission::to_string));
    let reason = match missing.len() {
        0 => String::new(),
        1..=MOST_NAMED => format!(": missing {}", missing.join(", ")),
        all => format!(": missing {}, and {} more", missing[..MOST_NAMED].join(", "), all - MOST_NAMED),
    };
    Error { missing, ..Error::new(ErrorKind::Forbidden, format!("{actor} may not {action}{reason}")) }
}

pub(super) fn record_refusal(
    work: &mut Work,
    tree: Option<&TreeName>,
    actor: &str,
    action: &str,
    missing: &[String],
) -> Result<()> {
    /// Both quote names from the request, which anyone with a token can make long, or mistake a secret for.
    const LONGEST_TEXT: usize = 2000;
    let clean = |text: &str| shortened(&work.snapshot.secrets.redactor.text(text), LONGEST_TEXT);
    let (action, missing): (_, Vec<_>) = (clean(action), missing.iter().map(|it| clean(it)).collect());
    tracing::warn!(actor, action, missing = missing.join(" "), "refused");
    let refusal =
        Refusal { id: work.new_id(), created_at: work.now, actor: actor.into(), action, missing, tree: tree.cloned() };
    work.tx.add_refusal(&refusal)
}
