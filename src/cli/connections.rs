//! `connection` and `identity`.

use http::Method;

use super::args::{ConnectionCommand, IdentityCommand};
use super::client::route;
use super::screen::{Screen, cell, moment, optional, style};
use super::{Context, Exit};
use crate::base::Result;
use crate::model::{Key, Kind};
use crate::ops::{ConnectionCheck, ConnectionStanding, ConnectionState, ConnectionView, Rotation};
use crate::plan::edit::lift_command;

pub fn run(context: &mut Context, command: ConnectionCommand) -> Result<Exit> {
    let (connections, client) = (route("/connections"), &mut context.client);
    match command {
        ConnectionCommand::List => {
            let connections: Vec<ConnectionView> = client.list(connections, u32::MAX)?;
            context.show(&connections, |screen, connections| table(screen, connections))
        }
        ConnectionCommand::Check { name } => {
            let check: ConnectionCheck = client.call(Method::POST, connections.segment(&name).segment("check"))?;
            context.tell(&check, format!("{}: {}", if check.ok { "ok" } else { "failed" }, check.message))?;
            Ok(if check.ok { Exit::Success } else { Exit::Failure })
        }
        ConnectionCommand::Pause { name } => {
            let standing: ConnectionStanding =
                client.call(Method::POST, connections.segment(&name).segment("pause"))?;
            let resume = lift_command(&Key::new(Kind::Connection, &name));
            context.tell(&standing, format!("Calls through {name} wait until `{resume}`."))
        }
        ConnectionCommand::Resume { name } => {
            let standing: ConnectionStanding =
                client.call(Method::POST, connections.segment(&name).segment("resume"))?;
            context.tell(&standing, format!("{name} lets calls through."))
        }
    }
}

fn table(screen: &mut Screen, connections: &[ConnectionView]) {
    let rows = connections.iter().map(|it| {
        let state = match (it.standing.state, it.standing.held_until) {
            (_, Some(until)) => (style::NOTE, format!("held until {}", moment(until))),
            (ConnectionState::Open, _) => (style::GOOD, it.standing.state.to_string()),
            (state, _) => (style::BAD, state.to_string()),
        };
        let users = Vec::from_iter(it.users.iter().map(|user| &**user)).join(", ");
        [
            cell(&it.standing.name),
            state,
            cell(&it.url),
            optional(it.auth),
            optional(it.limits()),
            cell(it.queued),
            cell(users),
        ]
    });
    screen.table(["NAME", "STATE", "URL", "AUTH", "LIMITS", "QUEUED", "USERS"], rows, "No connections.");
}

pub fn identity(context: &mut Context, IdentityCommand::Rotate: IdentityCommand) -> Result<Exit> {
    context.client.may_create_store();
    let rotation: Rotation = context.client.call(Method::POST, route("/identity/rotate"))?;
    let new = match &rotation.key_id {
        Some(id) => format!("Identity tokens are now signed with {id}."),
        None => "The signing key is given up, and a new one is made when it is first needed.".into(),
    };
    let old = rotation.old_keys_until.map(|until| format!(" The old one is published until {}.", moment(until)));
    context.tell(&rotation, new + &old.unwrap_or_default())
}
