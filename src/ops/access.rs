//! Principals and tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lookup::unique_id;
use super::{Caller, Page, Paging, Service};
use crate::base::{Duration, Error, Id, Result};
use crate::model::token::{Token, TokenKind};
use crate::model::{Key, Kind, Name, OWNER, Permission, PrincipalType, State};
use crate::plan::edit::{self, existing};
use crate::runtime::{Work, token_hash};
use crate::store::StoredToken;

/// Any token can make more, and all are kept in memory. Only an admin may have made more than this.
const MOST_TOKENS_MADE: usize = 10_000;
/// How the `created_by` of a session's token ends.
const AS_SESSION: &str = " in the console";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Principal")]
pub struct PrincipalView {
    pub subject: String,
    pub r#type: PrincipalType,
    pub roles: Vec<Name>,
    /// False under a stop, too.
    pub enabled: bool,
    pub banned: bool,
    pub stopped: bool,
    /// The fingerprints of its keys.
    pub keys: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ability {
    pub allowed: bool,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub subject: String,
    #[serde(default)]
    pub expires: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// Shown only this once.
    pub token: String,
    #[serde(flatten)]
    pub record: StoredToken,
}

fn principal_view(state: &State, key: &Key) -> Result<PrincipalView> {
    let principal = existing(state, key)?
        .definition
        .principal()
        .ok_or_else(|| Error::internal("a principal's definition is not one"))?;
    let stopped = state.stops.contains(key);
    Ok(PrincipalView {
        subject: key.name.to_string(),
        r#type: principal.r#type,
        roles: principal.roles.iter().cloned().collect(),
        enabled: principal.enabled && !stopped,
        banned: principal.banned,
        stopped,
        keys: principal.keys.iter().filter_map(|key| key.fingerprints().first().cloned()).collect(),
    })
}

fn check_exists(state: &State, subject: &str) -> Result<()> {
    if subject == OWNER { Ok(()) } else { existing(state, &Key::new(Kind::Principal, subject)).map(drop) }
}

/// What is about someone else, and has no permission of its own, needs `*`.
fn unless_own(caller: &Caller, subject: &str, needed: Permission) -> Option<Permission> {
    (caller.actor.subject != subject).then_some(needed)
}

/// Deletes the sessions that a change of config has ended, so that undoing the change does not bring them back.
pub(super) fn close_ended_sessions(work: &mut Work) -> Result<()> {
    let snapshot = work.snapshot.clone();
    let sessions = snapshot.tokens.values().filter(|token| token.created_by.ends_with(AS_SESSION));
    let ended: Vec<Id> = sessions.filter(|it| snapshot.check_standing(it).is_err()).map(|it| it.id).collect();
    work.delete_tokens(&ended)
}

impl Service {
    pub fn principals(&self, caller: &Caller, paging: &Paging) -> Result<Page<PrincipalView>> {
        self.require(caller, [Permission::everything()], "list principals")?;
        let snapshot = self.snapshot();
        let views = snapshot.state().principals().filter_map(|(key, _)| principal_view(snapshot.state(), key).ok());
        Ok(paging.of_sorted(views, |principal| principal.subject.clone()))
    }

    pub fn ability(&self, caller: &Caller, subject: &str, permission: &Permission) -> Result<Ability> {
        self.require(
            caller,
            unless_own(caller, subject, Permission::everything()),
            format_args!("ask what {subject} can do"),
        )?;
        let snapshot = self.snapshot();
        let state = snapshot.state();
        check_exists(state, subject)?;
        let mut roles = state.principal(subject).into_iter().flat_map(|principal| &principal.roles);
        let role = roles.find(|role| state.role_permissions(role).iter().any(|held| held.covers(permission)));
        let reason = match (state.inactive(subject), role) {
            (Some(fault), _) => format!("{subject} {fault}"),
            (None, Some(role)) => format!("{subject} holds {permission} through the role {role}"),
            (None, None) if subject == OWNER => "owner is an admin".into(),
            (None, None) => format!("no role of {subject} gives {permission}"),
        };
        Ok(Ability { allowed: state.actor(subject).holds(permission), reason })
    }

    /// Puts a stop on a principal, or lifts it.
    pub fn switch_principal(&self, caller: &Caller, subject: &str, enabled: bool) -> Result<PrincipalView> {
        let (key, verb) = (Key::new(Kind::Principal, subject), if enabled { "enable" } else { "disable" });
        self.require(caller, [Permission::principal(subject, "manage")], format_args!("{verb} {key}"))?;
        self.edit(caller, format!("principal {verb} {subject}"), |state, actor| {
            edit::switch_principal(state, &key, enabled, actor)
        })?;
        principal_view(self.snapshot().state(), &key)
    }

    pub fn create_token(&self, caller: &Caller, request: TokenRequest) -> Result<NewToken> {
        self.issue(caller, request, "")
    }

    /// A token for the caller that, once it has stopped working, never works again.
    pub fn begin_session(&self, caller: &Caller, lifetime: Duration) -> Result<NewToken> {
        self.issue(caller, TokenRequest { subject: caller.actor.subject.clone(), expires: Some(lifetime) }, AS_SESSION)
    }

    fn issue(
        &self,
        caller: &Caller,
        TokenRequest { subject, expires }: TokenRequest,
        manner: &str,
    ) -> Result<NewToken> {
        let needed = unless_own(caller, &subject, Permission::impersonate(&subject));
        self.require_in_person(caller, needed, format_args!("make a token for {subject}"))?;
        if expires == Some(Duration::ZERO) {
            return Err(Error::invalid("a token that expires at once would never work; give a duration such as 30d"));
        }
        let is_limited = !caller.actor.holds(&Permission::everything());
        let ((maker, maker_expiry), created_by) = (caller.token.unzip(), format!("{}{manner}", caller.actor));
        let made = self.writer.write(move |work| {
            check_exists(work.snapshot.state(), &subject)?;
            if let Some(fault) = work.snapshot.state().inactive(&subject) {
                return Err(Error::conflict(format!("{subject} {fault}, so its token would not work")));
            }
            if maker.is_some_and(|maker| !work.snapshot.tokens.contains_key(&maker)) {
                return Err(Error::conflict("the token in use has just been revoked"));
            }
            let made_before = work.snapshot.tokens.values().filter(|token| token.created_by == created_by);
            if is_limited && made_before.count() >= MOST_TOKENS_MADE {
                return Err(Error::conflict(format!("{created_by} has made {MOST_TOKENS_MADE} tokens; revoke some")));
            }
            let token = Token { kind: TokenKind::Api, id: work.new_id(), proof: rand::random() };
            let record = StoredToken {
                id: token.id,
                hash: token_hash(&token),
                subject: subject.clone(),
                maker,
                created_by: created_by.clone(),
                created_at: work.now,
                expires_at: expires.map(|lifetime| work.now + lifetime).into_iter().chain(maker_expiry.flatten()).min(),
            };
            work.tx.add_token(&record)?;
            work.reload_tokens().map(|()| NewToken { token: token.to_string(), record })
        });
        made.wait()
    }

    pub fn tokens(&self, caller: &Caller, paging: &Paging) -> Result<Page<StoredToken>> {
        self.require_in_person(caller, [Permission::everything()], "list tokens")?;
        Ok(paging.of_sorted(self.snapshot().tokens.values().cloned(), |token| token.id.to_string()))
    }

    /// Also revokes the tokens that were made with it. Anyone may revoke their own, and those made with their own.
    pub fn revoke_token(&self, caller: &Caller, prefix: &str) -> Result<StoredToken> {
        let snapshot = self.snapshot();
        let tokens = &snapshot.tokens;
        let found = unique_id("token", prefix, |ids| Ok(tokens.range(ids.clone()).map(|(id, _)| *id).collect()))
            .map(|id| &tokens[&id]);
        let is_own =
            found.as_ref().is_ok_and(|token| snapshot.lineage(token).any(|link| link.subject == caller.actor.subject));
        self.require_in_person(caller, (!is_own).then(Permission::everything), "revoke another subject's token")?;
        let token = found?.clone();
        self.writer.write(move |work| work.delete_tokens(&[token.id]).map(|()| token.clone())).wait()
    }
}
