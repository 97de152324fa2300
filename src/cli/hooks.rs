//! `hook`.

use http::Method;

use super::args::{HookCommand, HookFields};
use super::client::route;
use super::follow::announce;
use super::screen::{Cell, Screen, cell, moment, optional, style};
use super::{Context, Exit};
use crate::base::{Error, Result};
use crate::engine::hooks::{Delivery, DeliveryStatus};
use crate::model::{Key, Kind, Selector};
use crate::ops::{HookState, HookTest, HookView, MOST_DELIVERIES, Removal, Started};
use crate::plan::edit::{HookPatch, lift_command};

fn patch(fields: HookFields, enabled: Option<bool>) -> Result<HookPatch> {
    let HookFields { name, on, filter, workflow, principal, max_attempts } = fields;
    let filter = filter.map(|text| Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose());
    let filter = filter.transpose().map_err(|problem| Error::invalid(format!("the filter is not valid: {problem}")))?;
    Ok(HookPatch { name: Some(name), on, filter, workflow, principal, max_attempts, enabled, ..HookPatch::default() })
}

pub fn run(context: &mut Context, command: HookCommand) -> Result<Exit> {
    let (hooks, client) = (route("/hooks"), &mut context.client);
    let hook: HookView = match command {
        HookCommand::Create(fields) => client.send(Method::POST, hooks, &patch(fields, None)?)?,
        HookCommand::Update { fields, enable, disable } => client.send(
            Method::PUT,
            hooks.segment(&fields.name),
            &patch(fields, (enable || disable).then_some(enable))?,
        )?,
        HookCommand::Get { name } => client.get(hooks.segment(name))?,
        HookCommand::List { enabled_only } => {
            let hooks: Vec<HookView> = client.list(hooks.query("enabled_only", Some(enabled_only)), u32::MAX)?;
            hooks.iter().for_each(warn);
            return context.show(&hooks, |screen, hooks| draw_hooks(screen, hooks));
        }
        HookCommand::Delete { name, yes } => {
            if !yes {
                context.confirm(&format!("Delete the hook {name}, and kill its pending deliveries?"))?;
            }
            let removal: Removal = context.client.call(Method::DELETE, hooks.segment(&name))?;
            let lift = lift_command(&Key::new(Kind::Hook, &name));
            let stopped = format!("The hook {name} comes from the config tree, so it is stopped until `{lift}`.");
            return context.tell(&removal, if removal.deleted { format!("Deleted the hook {name}.") } else { stopped });
        }
        HookCommand::Test { name, value } => {
            let value = context.json_option(value, "the value")?;
            let started: Started =
                context.client.send(Method::POST, hooks.segment(name).segment("test"), &HookTest { value })?;
            return announce(context, &started, &[started.run_id], false);
        }
        HookCommand::Deliveries { name, status, limit } => {
            let route = hooks.segment(name).segment("deliveries").query("status", status);
            let deliveries = client.list(route, limit.limit.min(MOST_DELIVERIES))?;
            return context.show(&deliveries, |screen, deliveries| draw_deliveries(screen, deliveries));
        }
        HookCommand::Retry { name, delivery_id } => {
            let route = hooks.segment(name).segment("deliveries").segment(delivery_id).segment("retry");
            let delivery: Delivery = client.call(Method::POST, route)?;
            return context.tell(&delivery, format!("Delivery {} is pending again.", delivery.id));
        }
    };
    warn(&hook);
    context.show(&hook, |screen, hook| {
        screen
            .field("Hook", (style::STRONG, hook.name.clone()))
            .field("State", state(hook))
            .field("On", selectors(hook));
        screen.field("Workflow", cell(&hook.workflow)).field("Principal", cell(&hook.principal));
        screen.field("Max attempts", cell(hook.max_attempts)).field("Managed", managed(hook));
    })
}

fn warn(hook: &HookView) {
    for warning in &hook.warnings {
        super::screen::warn(warning);
    }
}

fn state(hook: &HookView) -> Cell {
    let colour = match hook.state() {
        HookState::Stopped => style::BAD,
        HookState::Disabled => style::NOTE,
        HookState::Enabled => style::GOOD,
    };
    (colour, hook.state().to_string())
}

fn selectors(hook: &HookView) -> Cell {
    let filter = hook.filter.as_ref().map(|filter| format!(", if {filter}")).unwrap_or_default();
    cell(hook.on.iter().map(Selector::as_str).collect::<Vec<_>>().join(", ") + &filter)
}

fn managed(hook: &HookView) -> Cell {
    cell(if hook.managed { "yes" } else { "no" })
}

fn draw_hooks(screen: &mut Screen, hooks: &[HookView]) {
    let rows = hooks
        .iter()
        .map(|it| [cell(&it.name), state(it), cell(&it.workflow), cell(&it.principal), managed(it), selectors(it)]);
    screen.table(["NAME", "STATE", "WORKFLOW", "PRINCIPAL", "MANAGED", "ON"], rows, "No hooks.");
}

fn draw_deliveries(screen: &mut Screen, deliveries: &[Delivery]) {
    let rows = deliveries.iter().map(|it| {
        let colour = match it.status {
            DeliveryStatus::Pending => style::NOTE,
            DeliveryStatus::Delivered => style::GOOD,
            DeliveryStatus::Dead => style::BAD,
        };
        let (status, created) = ((colour, it.status.to_string()), cell(moment(it.created_at)));
        [
            cell(it.id),
            status,
            created,
            cell(it.attempts),
            cell(&it.event_key),
            optional(it.run_id),
            optional(it.error.as_ref()),
        ]
    });
    screen.table(["ID", "STATUS", "CREATED", "ATTEMPTS", "EVENT", "RUN", "ERROR"], rows, "No deliveries.");
}
