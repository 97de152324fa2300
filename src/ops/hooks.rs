//! Hooks and their deliveries.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lookup::unique_id;
use super::secrets::lacking_secrets;
use super::{Caller, Page, Paging, Removal, Report, Service, Started};
use crate::base::{Error, Id, Json, Result, words};
use crate::engine::hooks::{self, Delivery, DeliveryStatus, Envelope, Occurrence};
use crate::lang::Condition;
use crate::model::{Hook, Key, Kind, Name, Permission, Selector, State, WorkflowName};
use crate::plan::edit::{self, HookPatch, existing};
use crate::runtime::{NewRun, Snapshot};
use crate::settings::Settings;

pub const MOST_DELIVERIES: u32 = 200;
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Hook")]
pub struct HookView {
    pub name: String,
    pub on: Vec<Selector>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Condition>,
    pub workflow: WorkflowName,
    pub principal: Name,
    pub max_attempts: u32,
    /// False under a stop, too.
    pub enabled: bool,
    /// Whether it comes from the config tree.
    pub managed: bool,
    pub stopped: bool,
    /// What keeps it from firing or its runs from working and, after a change, what else the plan foresaw for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

words! {
    HookState {
        Enabled = "enabled",
        /// By its file.
        Disabled = "disabled",
        /// By a command.
        Stopped = "stopped",
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct HookQuery {
    #[serde(default)]
    pub enabled_only: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct DeliveryQuery {
    pub name: String,
    pub status: Option<DeliveryStatus>,
}

fn find<'a>(state: &'a State, name: &str) -> Result<&'a Hook> {
    existing(state, &Key::new(Kind::Hook, name))?
        .definition
        .hook()
        .ok_or_else(|| Error::internal("a hook's definition is not one"))
}

impl HookView {
    /// One from a command has no file to disable it, so it is a stop, as it is for one from the tree.
    pub fn state(&self) -> HookState {
        match self {
            Self { enabled: true, .. } => HookState::Enabled,
            Self { managed: true, stopped: false, .. } => HookState::Disabled,
            _ => HookState::Stopped,
        }
    }
}

/// What keeps a hook that is enabled from firing, or its runs from working.
fn faults(snapshot: &Snapshot, settings: &Settings, hook: &Hook) -> Vec<String> {
    let state = snapshot.state();
    let turned_off = (!settings.hooks.enabled).then(|| "hooks are turned off, by the setting hooks.enabled".into());
    let idle = hook.on.iter().filter_map(|selector| snapshot.catalog.idle_selectors().get(selector).cloned());
    let family = Vec::from_iter(state.family(&hook.workflow).iter().filter_map(|name| state.runnable(name)));
    let connections = family.iter().flat_map(|it| it.connections()).filter_map(|it| state.named(Kind::Connection, it));
    let unset = lacking_secrets(snapshot, family.iter().copied().chain(connections).flat_map(|it| it.secrets()));
    turned_off.into_iter().chain(hooks::check_target(state, hook).err()).chain(idle).chain(unset).collect()
}

fn view(snapshot: &Snapshot, settings: &Settings, name: &str) -> Result<HookView> {
    let (state, key) = (snapshot.state(), Key::new(Kind::Hook, name));
    let hook = find(state, name)?;
    let (enabled, managed, stopped) =
        (state.is_firing(&key), state.entries[&key].is_managed(), state.stops.contains(&key));
    let faults = if enabled { faults(snapshot, settings, hook) } else { Vec::new() };
    let warnings = faults.into_iter().map(|fault| format!("{key}: {fault}")).collect();
    let Hook { on, filter, workflow, principal, max_attempts, .. } = hook.clone();
    Ok(HookView {
        name: name.into(),
        on,
        filter,
        workflow,
        principal,
        max_attempts,
        enabled,
        managed,
        stopped,
        warnings,
    })
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HookTest {
    /// The made-up event's `value`. Default: `{"test": true}`.
    pub value: Option<Json>,
}

impl Service {
    pub fn hooks(&self, caller: &Caller, query: &HookQuery, paging: &Paging) -> Result<Page<HookView>> {
        self.require(caller, [Permission::hook("*", "read")], "list hooks")?;
        let snapshot = self.snapshot();
        let views = snapshot.state().hooks().filter_map(|(key, _)| view(&snapshot, &self.settings, &key.name).ok());
        Ok(paging.of_sorted(views.filter(|hook| hook.enabled || !query.enabled_only), |hook| hook.name.clone()))
    }

    pub fn hook(&self, caller: &Caller, name: &str) -> Result<HookView> {
        self.require(caller, [Permission::hook(name, "read")], format_args!("read hook {name}"))?;
        view(&self.snapshot(), &self.settings, name)
    }

    fn view_after(&self, name: &str, report: Report) -> Result<HookView> {
        let key = Some(Key::new(Kind::Hook, name));
        let warnings = report.warnings.into_iter().filter(|warning| warning.about == key).map(|it| it.message);
        let view = view(&self.snapshot(), &self.settings, name)?;
        let warnings = IndexSet::<String>::from_iter(warnings.chain(view.warnings.clone()));
        Ok(HookView { warnings: warnings.into_iter().collect(), ..view })
    }

    pub fn create_hook(&self, caller: &Caller, patch: HookPatch) -> Result<HookView> {
        let name = patch.name.as_deref().unwrap_or_default();
        self.require(caller, [Permission::hook("*", "create")], format_args!("create hook {name}"))?;
        let report =
            self.edit(caller, format!("hook create {name}"), |state, actor| edit::create_hook(state, &patch, actor))?;
        self.view_after(name, report)
    }

    pub fn update_hook(&self, caller: &Caller, name: &str, patch: HookPatch) -> Result<HookView> {
        self.require(caller, [Permission::hook(name, "update")], format_args!("update hook {name}"))?;
        let key = Key::new(Kind::Hook, name);
        let tree = self.snapshot().state().tree_of(&key).cloned().unwrap_or_default();
        let file = self.sync_record(&tree)?.hook_files.remove(name);
        let file = file.as_deref().unwrap_or("the config tree");
        let report = self.edit(caller, format!("hook update {name}"), |state, actor| {
            edit::update_hook(state, &key, &patch, file, actor)
        })?;
        self.view_after(name, report)
    }

    pub fn delete_hook(&self, caller: &Caller, name: &str) -> Result<Removal> {
        self.require(caller, [Permission::hook(name, "delete")], format_args!("delete hook {name}"))?;
        let key = Key::new(Kind::Hook, name);
        self.edit(caller, format!("hook delete {name}"), |state, actor| edit::delete_hook(state, &key, actor))?;
        Ok(Removal { name: name.into(), deleted: self.snapshot().state().get(&key).is_none() })
    }

    /// For what makes a run happen as the hook's principal. Returns the hook that the grant was checked against.
    fn require_grant(&self, caller: &Caller, name: &str, own: Permission, action: String) -> Result<Hook> {
        self.require_in_person(caller, [own], &action)?;
        let hook = find(self.snapshot().state(), name)?.clone();
        self.require(caller, [Permission::impersonate(&hook.principal)], action).map(|()| hook)
    }

    /// A rehearsal: the target really runs, on a made-up event. The outbox is not involved.
    pub fn test_hook(&self, caller: &Caller, name: &str, HookTest { value }: HookTest) -> Result<Started> {
        let hook = self.require_grant(caller, name, Permission::hook(name, "update"), format!("test hook {name}"))?;
        let name = name.to_owned();
        // An envelope is made from what is on record.
        let value = value.map(|value| self.snapshot().secrets.redactor.json(&value));
        let started = self.writer.write_value(value.as_ref().map_or(0, Json::size), move |work| {
            let definition = hooks::check_target(work.snapshot.state(), &hook).map_err(Error::conflict)?.clone();
            let selector = hook.on.first().cloned().ok_or_else(|| Error::internal("a hook has no selector"))?;
            let id = work.new_id();
            let mut event = Occurrence::made_up(&selector, id, work.now);
            event.value = value.clone().unwrap_or(event.value);
            let event_key = event.execution_id.map_or(format!("sync:{id}"), |run| format!("{run}:1"));
            let envelope =
                Envelope { hook: name.clone(), selector, delivery_id: id, event_key, attempt: 1, hop: 0, event };
            work.start(NewRun::of_hook(&hook, &definition, &envelope, None))
        });
        Ok(Started { run_id: started.wait()?, duplicate: false })
    }

    /// Newest first. Those of a deleted hook can be read for as long as they are kept.
    pub fn deliveries(&self, caller: &Caller, query: &DeliveryQuery, paging: &Paging) -> Result<Page<Delivery>> {
        let DeliveryQuery { name, status } = query;
        self.require(
            caller,
            [Permission::hook("deliveries", "read")],
            format_args!("read the deliveries of hook {name}"),
        )?;
        let paging = Paging { limit: Some(paging.limit().min(MOST_DELIVERIES)), ..paging.clone() };
        let before = paging.cursor(Id::MAX)?;
        let found = self.store.read(|tx| tx.deliveries(name, *status, before, paging.limit() + 1))?;
        if found.is_empty() && self.store.read(|tx| tx.deliveries(name, None, Id::MAX, 1))?.is_empty() {
            find(self.snapshot().state(), name)?;
        }
        Ok(paging.page(found, |delivery| delivery.id.to_string()))
    }

    /// Of all hooks, newest first.
    pub fn dead_deliveries(&self, caller: &Caller, paging: &Paging) -> Result<Page<Delivery>> {
        self.require(caller, [Permission::hook("deliveries", "read")], "read deliveries")?;
        let before = paging.cursor(Id::MAX)?;
        Ok(paging.page(self.store.read(|tx| tx.dead_deliveries(before, paging.limit() + 1))?, |it| it.id.to_string()))
    }

    /// By hook.
    pub fn count_dead_deliveries(&self, caller: &Caller) -> Result<BTreeMap<String, u64>> {
        self.require(caller, [Permission::hook("deliveries", "read")], "read deliveries")?;
        self.store.read(|tx| tx.count_dead_deliveries())
    }

    /// What has become of one that the caller has just retried, once it has been tried or a little while has passed.
    pub fn await_delivery(&self, retried: Delivery) -> Result<Delivery> {
        let began = Instant::now();
        loop {
            let now = self.store.read(|tx| tx.delivery(retried.id))?.unwrap_or_else(|| retried.clone());
            if now.attempts > 0 || now.status != DeliveryStatus::Pending || began.elapsed() > LONGEST_WAIT {
                return Ok(now);
            }
            std::thread::sleep(LONGEST_WAIT / 200);
        }
    }

    pub fn retry_delivery(&self, caller: &Caller, name: &str, id: &str) -> Result<Delivery> {
        let action = format!("retry a delivery of hook {name}");
        let checked = self.require_grant(caller, name, Permission::hook("deliveries", "retry"), action)?;
        let (name, prefix) = (name.to_owned(), id.to_owned());
        let revived = self.writer.write(move |work| {
            if find(work.snapshot.state(), &name)?.principal != checked.principal {
                return Err(Error::conflict("the hook's principal has just changed; try again"));
            }
            let id = unique_id("delivery", &prefix, |ids| work.tx.deliveries_within(&name, ids))?;
            match work.tx.delivery(id)? {
                Some(delivery) if delivery.status == DeliveryStatus::Dead => work.revive_delivery(delivery),
                _ => Err(Error::conflict(format!("delivery {id} is not dead, so there is nothing to retry"))),
            }
        });
        revived.wait()
    }
}
