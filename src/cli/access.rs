//! `principal`, `token` and `secret`.

use std::io::IsTerminal;

use http::Method;

use super::args::{PrincipalCommand, SecretCommand, TokenCommand};
use super::client::route;
use super::screen::{Screen, cell, moment, optional, style};
use super::{Context, Exit};
use crate::base::{Error, Result};
use crate::lang::without_final_newline;
use crate::model::{Key, Kind};
use crate::ops::{Ability, NewSecret, NewToken, PrincipalView, Removal, SecretView, TokenRequest};
use crate::plan::edit::lift_command;
use crate::runtime::now;
use crate::store::StoredToken;

pub fn principal(context: &mut Context, command: PrincipalCommand) -> Result<Exit> {
    let (principals, client) = (route("/principals"), &mut context.client);
    match command {
        PrincipalCommand::List => {
            let principals: Vec<PrincipalView> = client.list(principals, u32::MAX)?;
            context.show(&principals, |screen, principals| {
                let rows = principals.iter().map(|it| {
                    let state = match it {
                        PrincipalView { banned: true, .. } => (style::BAD, "banned".into()),
                        PrincipalView { stopped: true, .. } => (style::BAD, "stopped".into()),
                        PrincipalView { enabled: false, .. } => (style::NOTE, "disabled".into()),
                        _ => (style::GOOD, "enabled".into()),
                    };
                    let roles: Vec<&str> = it.roles.iter().map(|role| &**role).collect();
                    [cell(&it.subject), cell(it.r#type), state, cell(it.keys.len()), cell(roles.join(", "))]
                });
                screen.table(["SUBJECT", "TYPE", "STATE", "KEYS", "ROLES"], rows, "No principals.");
            })
        }
        PrincipalCommand::Can { subject, permission } => {
            let ability: Ability =
                client.get(principals.segment(subject).segment("can").query("permission", Some(permission)))?;
            context.tell(&ability, format!("{}: {}", if ability.allowed { "yes" } else { "no" }, ability.reason))?;
            Ok(if ability.allowed { Exit::Success } else { Exit::Refused })
        }
        PrincipalCommand::Disable { subject } => {
            let principal: PrincipalView =
                client.call(Method::POST, principals.segment(&subject).segment("disable"))?;
            context.tell(
                &principal,
                format!("{subject} is stopped until `{}`.", lift_command(&Key::new(Kind::Principal, &subject))),
            )
        }
        PrincipalCommand::Enable { subject } => {
            let principal: PrincipalView = client.call(Method::POST, principals.segment(&subject).segment("enable"))?;
            let rest =
                if principal.enabled && !principal.banned { "" } else { " The config tree still disables or bans it." };
            context.tell(&principal, format!("There is no stop on {subject} now.{rest}"))
        }
    }
}

pub fn token(context: &mut Context, command: TokenCommand) -> Result<Exit> {
    let (tokens, client) = (route("/tokens"), &mut context.client);
    match command {
        TokenCommand::Create { subject, expires } => {
            client.may_create_store();
            let made: NewToken =
                client.send(Method::POST, tokens, &TokenRequest { subject: subject.to_string(), expires })?;
            context.tell(&made, made.token.clone())
        }
        TokenCommand::List => {
            let tokens: Vec<StoredToken> = client.list(tokens, u32::MAX)?;
            context.show(&tokens, |screen, tokens| {
                let rows = tokens.iter().map(|it| {
                    [
                        cell(it.id),
                        cell(&it.subject),
                        cell(moment(it.created_at)),
                        cell(&it.created_by),
                        match it.expires_at {
                            Some(at) if at <= now() => (style::BAD, format!("{} (expired)", moment(at))),
                            at => optional(at.map(moment)),
                        },
                    ]
                });
                screen.table(["ID", "SUBJECT", "CREATED", "BY", "EXPIRES"], rows, "No tokens.");
            })
        }
        TokenCommand::Revoke { id } => {
            // Someone who has found a leaked token has the token, and its id is part of it.
            let id = id.parse::<crate::model::token::Token>().map_or(id, |token| token.id.to_string());
            let token: StoredToken = client.call(Method::DELETE, tokens.segment(id))?;
            context.tell(
                &token,
                format!("Revoked token {} of {}, and any that were made with it.", token.id, token.subject),
            )
        }
    }
}

pub fn secret(context: &mut Context, command: SecretCommand) -> Result<Exit> {
    let secrets = route("/secrets");
    match command {
        SecretCommand::Set { name } => {
            if std::io::stdin().is_terminal() {
                Screen::new().line("Type the value, which will show here, then Enter and Ctrl-D.").to_stderr();
            }
            let bytes = context.read_stdin()?;
            let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
            if malformed {
                return Err(Error::invalid("a secret must be UTF-8 text; encode other bytes as base64"));
            }
            let value = without_final_newline(&text).into();
            context.client.may_create_store();
            let secret: SecretView = context.client.send(Method::PUT, secrets.segment(&name), &NewSecret { value })?;
            context.tell(&secret, format!("Set the secret {name}."))
        }
        SecretCommand::List => {
            let secrets: Vec<SecretView> = context.client.list(secrets, u32::MAX)?;
            context.show(&secrets, |screen, secrets| {
                let rows = secrets.iter().map(|it| {
                    let source = match it.source {
                        Some(source) => cell(source),
                        None if it.missing => (style::BAD, "not set".into()),
                        None => (style::DIM, "its default".into()),
                    };
                    let users = Vec::from_iter(it.used_by.iter().map(Key::to_string)).join(", ");
                    [
                        cell(&it.name),
                        source,
                        optional(it.updated_at.map(moment)),
                        optional(it.updated_by.as_ref()),
                        cell(users),
                    ]
                });
                screen.table(["NAME", "FROM", "STORED AT", "BY", "USED BY"], rows, "No secrets are set or used.");
            })
        }
        SecretCommand::Delete { name } => {
            let removal: Removal = context.client.call(Method::DELETE, secrets.segment(&name))?;
            context.tell(&removal, format!("Deleted the secret {name}."))
        }
    }
}
