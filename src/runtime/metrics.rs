//! Counts and logs what was committed. Nothing is reported from a transaction that was rolled back.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use crate::base::{Id, Time};
use crate::engine::hooks::Delivery;
use crate::engine::{RecordedEvent, Run};
use crate::model::{Kind, RunStatus, SourceType, State, TaskEvent, WorkflowName};

pub(super) enum Note {
    /// An event was accepted from this source.
    Event(String),
    FilterFailed {
        event: Id,
        workflow: WorkflowName,
        problem: String,
    },
    /// Its `cancel_on` cannot be evaluated on its input.
    Uncancellable {
        run: Id,
        workflow: WorkflowName,
        problem: String,
    },
    /// Something was deleted that may have held a secret or a sensitive value.
    Erased,
    StepEnded(TaskEvent),
    RunEnded(Box<Run>),
    DeliveryEnded(Box<Delivery>),
}

impl Note {
    pub fn of_step(event: &RecordedEvent) -> Option<Self> {
        event.task().filter(|kind| kind.ends_visit()).map(Self::StepEnded)
    }
}

type Counters<const LABELS: usize, Value = String> = Family<[(&'static str, Value); LABELS], Counter>;

fn count<const LABELS: usize, Value: Clone + Eq + Hash>(
    counters: &Counters<LABELS, Value>,
    labels: [(&'static str, Value); LABELS],
) {
    counters.get_or_create(&labels).inc();
}

pub struct Metrics {
    started_at: Time,
    events: Counters<1>,
    refused_webhooks: Counters<1>,
    runs: Counters<2>,
    failed_cleanups: Counter,
    steps: Counters<1, &'static str>,
    calls: Counters<1, &'static str>,
    deliveries: Counters<2>,
    run_seconds: Histogram,
    call_seconds: Histogram,
    commit_seconds: Histogram,
    commits: AtomicU64,
}

impl Default for Metrics {
    fn default() -> Self {
        let (events, refused_webhooks, runs, steps, calls, deliveries) = Default::default();
        let seconds = |smallest, count| Histogram::new(exponential_buckets(smallest, 4.0, count));
        let (run_seconds, call_seconds, commit_seconds) = (seconds(0.004, 14), seconds(0.001, 10), seconds(0.00025, 8));
        Self {
            started_at: super::now(),
            events,
            refused_webhooks,
            runs,
            failed_cleanups: Counter::default(),
            steps,
            calls,
            deliveries,
            run_seconds,
            call_seconds,
            commit_seconds,
            commits: AtomicU64::new(0),
        }
    }
}

impl Metrics {
    pub(super) fn count_commit(&self, took: std::time::Duration) {
        self.commit_seconds.observe(took.as_secs_f64());
        self.commits.fetch_add(1, Ordering::Relaxed);
    }

    pub fn commits(&self) -> u64 {
        self.commits.load(Ordering::Relaxed)
    }

    /// A counter that an alert watches must be seen at zero, or its first rise goes unnoticed.
    pub fn start_counters(&self, state: &State) {
        for (workflow, _) in state.runnables() {
            drop(
                self.runs
                    .get_or_create(&[("workflow", workflow.to_string()), ("status", RunStatus::Failed.to_string())]),
            );
        }
        for (key, entry) in state.of_kind(Kind::Source) {
            if entry.definition.source().is_some_and(|source| source.r#type == SourceType::Webhook) {
                drop(self.refused_webhooks.get_or_create(&[("source", key.name.to_string())]));
            }
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        let started: Gauge = Gauge::default();
        started.set(self.started_at.seconds());
        registry.register_with_unit("start_time", "When the counters began, in Unix time", Unit::Seconds, started);
        registry.register("events", "Events accepted, without repeats", self.events.clone());
        registry.register("refused_webhooks", "Webhooks that could not be verified", self.refused_webhooks.clone());
        registry.register("runs", "Runs that have ended", self.runs.clone());
        registry.register("failed_cleanups", "Runs that have ended without cleaning up", self.failed_cleanups.clone());
        registry.register("steps", "Steps that have ended", self.steps.clone());
        registry.register("calls", "Attempts at calls, by outcome or error type", self.calls.clone());
        registry.register("deliveries", "Hook deliveries that have left the outbox", self.deliveries.clone());
        let mut duration = |name, help, histogram: &Histogram| {
            registry.register_with_unit(name, help, Unit::Seconds, histogram.clone())
        };
        duration("run_duration", "Time from a run's creation to its end", &self.run_seconds);
        duration("call_duration", "Time of one attempt at a call", &self.call_seconds);
        duration("commit_duration", "Time of one transaction, with its sync to disk", &self.commit_seconds);
    }

    pub fn count_refused_webhook(&self, source: &str) {
        self.refused_webhooks.get_or_create(&[("source", source.into())]).inc();
    }

    pub(super) fn count_call(&self, outcome: &'static str, took: std::time::Duration) {
        self.calls.get_or_create(&[("outcome", outcome)]).inc();
        self.call_seconds.observe(took.as_secs_f64());
    }

    pub(super) fn take(&self, note: Note) {
        match note {
            Note::Event(source) => count(&self.events, [("source", source)]),
            Note::FilterFailed { event, workflow, problem } => {
                tracing::warn!(%event, %workflow, "the event starts no run, since its filter fails: {problem}");
            }
            Note::Uncancellable { run, workflow, problem } => {
                tracing::warn!(%run, %workflow, "no event can cancel the run, since its cancel_on fails: {problem}");
            }
            Note::Erased => {}
            Note::StepEnded(outcome) => count(&self.steps, [("outcome", outcome.as_str())]),
            Note::RunEnded(run) => {
                let (id, workflow, status) = (run.id, &run.workflow, run.status);
                let trace = run.state.origin.traceparent.as_ref().and_then(|parent| parent.split('-').nth(1));
                match &run.state.error {
                    Some(error) => {
                        let (step, error) = (&run.state.failed_step, &error.message);
                        tracing::warn!(run = %id, %workflow, trace, step, error, "run failed")
                    }
                    None => tracing::info!(run = %id, %workflow, trace, "run {status}"),
                }
                if run.state.has_failed_cleanup {
                    tracing::warn!(run = %id, %workflow, trace, "run has failed to clean up");
                    self.failed_cleanups.inc();
                }
                self.run_seconds
                    .observe((run.ended_at.unwrap_or_default() - run.created_at).as_millis() as f64 / 1000.0);
                count(&self.runs, [("workflow", workflow.to_string()), ("status", status.to_string())]);
            }
            Note::DeliveryEnded(delivery) => {
                if let Some(error) = &delivery.error {
                    tracing::warn!(delivery = %delivery.id, hook = delivery.hook, error, "delivery is dead");
                }
                count(&self.deliveries, [("hook", delivery.hook), ("status", delivery.status.to_string())]);
            }
        }
    }
}
