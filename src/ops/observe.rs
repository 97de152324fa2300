//! For whoever operates the daemon: metrics and backups.

use std::fs::File;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};

use super::{Caller, Service, Status, SyncState};
use crate::base::{Error, Result};
use crate::model::{Permission, RunStatus};
use crate::runtime::now;
use crate::store::Duty;

fn gauge(value: u64) -> Gauge {
    let gauge = Gauge::default();
    gauge.set(value.try_into().unwrap_or(i64::MAX));
    gauge
}

fn gauges(
    label: &'static str,
    values: impl IntoIterator<Item = (&'static str, u64)>,
) -> Family<[(&'static str, &'static str); 1], Gauge> {
    let family = Family::<_, Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name)]).set(gauge(value).get());
    }
    family
}

impl Service {
    /// In Prometheus' text format. Counters are this process's, and gauges are read from the store.
    pub fn metrics(&self, caller: &Caller) -> Result<String> {
        self.require(caller, [Permission::sync("read")], "read metrics")?;
        let status = self.current_status(|_| true)?;
        let (live, queued_calls, (pending, dead)) = self.store.read(|tx| {
            let live = RunStatus::all().filter(|status| !status.has_ended());
            let live =
                live.map(|status| Ok((status.as_str(), tx.count_status(status)?))).collect::<Result<Vec<_>>>()?;
            Ok((live, tx.count_queued_calls(now())?, tx.count_deliveries()?))
        })?;
        let mut registry = Registry::with_prefix("hookwright");
        self.writer.metrics.start_counters(self.snapshot().state());
        self.writer.metrics.register(&mut registry);
        let version = gauges("version", [(env!("CARGO_PKG_VERSION"), 1)]);
        registry.register("build_info", "Always 1, with the version of the program", version);
        registry.register("live_runs", "Runs that have not ended", gauges("status", live));
        registry.register("calls_in_flight", "Calls being made", gauge(self.writer.calls_in_flight() as u64));
        registry.register("backlog_calls", "Calls that are due and wait for a slot", gauge(queued_calls));
        registry.register("pending_deliveries", "Hook deliveries in the outbox", gauge(pending));
        registry.register("dead_deliveries", "Dead hook deliveries that are still kept", gauge(dead));
        registry.register("revision", "The applied revision", gauge(self.snapshot().catalog.revision));
        self.register_syncing(&status, &mut registry);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .map_err(|error| Error::internal(error.to_string()))?;
        Ok(classic_format(&text))
    }

    /// They have a label for the tree only where there are several.
    fn register_syncing(&self, root: &Status, registry: &mut Registry) {
        let (states, ages) = (Family::<Vec<_>, Gauge>::default(), Family::<Vec<_>, Gauge>::default());
        let (snapshot, leads, mut has_ages) = (self.snapshot(), self.leads(Duty::Sync), false);
        for status in root.trees.iter().chain([root]) {
            let tree = status.name.clone().unwrap_or_default();
            let labels = Vec::from_iter((!root.trees.is_empty()).then(|| ("tree", tree.to_string())));
            for state in SyncState::all().filter(|state| *state != SyncState::Pending || !tree.is_root()) {
                let labels = [labels.clone(), vec![("state", state.to_string())]].concat();
                states.get_or_create(&labels).set((state == status.state).into());
            }
            let syncing = self.syncing.as_ref().filter(|syncing| leads || syncing.root.is_none());
            if let Some(syncing) = syncing.filter(|_| self.place_of(&tree, snapshot.state()).is_some()) {
                ages.get_or_create(&labels).set(gauge((now() - syncing.last_synced(&tree)).as_millis() / 1000).get());
                has_ages = true;
            }
        }
        registry.register("sync_state", "1 for the state that syncing is in", states);
        let help = "Time since the store last agreed with its source";
        match (has_ages, root.trees.is_empty()) {
            (false, _) => {}
            (true, true) => {
                registry.register_with_unit("sync_age", help, Unit::Seconds, ages.get_or_create_owned(&Vec::new()))
            }
            (true, false) => registry.register_with_unit("sync_age", help, Unit::Seconds, ages),
        }
    }

    /// A consistent copy of the store, as a file that has no name any more.
    pub fn backup(&self, caller: &Caller) -> Result<File> {
        self.require_in_person(caller, [Permission::everything()], "make a backup")?;
        self.store.backup()
    }
}

/// The encoder writes OpenMetrics. Prometheus' own format differs in that a counter is declared with its `_total`.
fn classic_format(open_metrics: &str) -> String {
    let counters: Vec<&str> =
        open_metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter")).collect();
    let lines = open_metrics.lines().filter(|line| *line != "# EOF" && !line.starts_with("# UNIT "));
    let lines = lines.map(|line| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
        ["#", kind, name, rest] if counters.contains(&name) => format!("# {kind} {name}_total {rest}\n"),
        _ => format!("{line}\n"),
    });
    lines.collect()
}
