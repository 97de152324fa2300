//! Approvals that a run can now do without, and gates that ask for less.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::calls::requests;
use super::conditions::Conjuncts;
use super::detours::{Graph, MOST_WORK, Subject, Verdict};
use super::flow::{Guards, Place};
use super::side::{Member, Side};
use super::{Comparison, ReachKind, title};
use crate::base::count;
use crate::engine::hooks::status_key;
use crate::model::{BodyKind, Gate, Key, Permission, RunStatus, Step, Workflow};

const MOST_NAMED: usize = 3;

/// What can stand behind a gate. A request is there so that renaming or copying a step hides nothing.
#[derive(PartialEq, Eq, Hash)]
enum Target<'a> {
    Step(Place<'a>),
    Request(String),
}

/// What has become of the gates in the runs of one workflow.
#[derive(Default)]
struct Losses<'a> {
    /// With the steps that are no longer behind it.
    bypassed: BTreeMap<Place<'a>, Vec<Place<'a>>>,
    /// With the condition that it has gained.
    conditional: BTreeMap<Place<'a>, Conjuncts>,
    /// Those for which another stands that is as strict, as after renaming one.
    replaced: BTreeSet<Place<'a>>,
}

/// Each step that a family can reach, with its guards and with what it is compared by.
fn targets<'a>(side: &Side<'a>, family: &[Member<'a>]) -> Vec<(Place<'a>, Guards<'a>, Vec<Target<'a>>)> {
    let reached = family.iter().flat_map(|member| member.flow.reached.iter().map(move |it| (member, it)));
    let targets = reached.map(|(member, (step, guards))| {
        let place = (member.key, &*step.name);
        let targets = requests(side, step).map(Target::Request).chain([Target::Step(place)]);
        (place, member.guards.and(guards), targets.collect())
    });
    targets.collect()
}

impl<'a> Comparison<'a> {
    pub(super) fn compare_gates(&mut self, root: &'a Key) {
        if !self.before.flow(root).asks {
            return;
        }
        let (old, new) = (self.before.family(root), self.after.family(root));
        let losses = self.losses(root, &old, &new);
        let mut messages = Vec::new();
        for (gate, steps) in &losses.bypassed {
            // A step that is nothing but its gate is not what a reviewer is after.
            let is_idle = |place: &&Place| *place == gate && step(self.after, place).is_some_and(only_asks);
            let names = steps.iter().filter(|place| steps.len() == 1 || !is_idle(place)).map(|it| name(root, it));
            messages.push(format!("{} can now be reached without the approval at {}", listed(names), name(root, gate)));
        }
        for (gate, condition) in losses.conditional.iter().filter(|(gate, _)| !losses.bypassed.contains_key(gate)) {
            messages.push(format!("the approval at {} is now asked for only if {condition}", name(root, gate)));
        }
        for member in &old {
            let now = new.iter().find(|it| it.key == member.key).and_then(|it| self.after.workflow(it.key));
            let Some(((_, before), (_, after))) = self.before.workflow(member.key).zip(now) else { continue };
            if self.before.get(member.key).map(|it| &it.hash) != self.after.get(member.key).map(|it| &it.hash) {
                messages.extend(weakened(root, member, after));
            }
            messages.extend(self.detours(root, member, [before, after], &losses));
        }
        for message in messages {
            self.note(ReachKind::Gate, root, format!("in {}, {message}", title(root)));
        }
    }

    fn losses(&self, root: &'a Key, old: &[Member<'a>], new: &[Member<'a>]) -> Losses<'a> {
        let (mut guarded, mut losses) = (HashMap::<_, Option<Guards>>::new(), Losses::default());
        for (_, guards, targets) in targets(self.before, old) {
            targets.into_iter().for_each(|target| _ = guards.flow_into(guarded.entry(target).or_default()));
        }
        let mut as_strict = HashMap::new();
        let mut compare = |place: Place<'a>, before: &Guards<'a>, after: &Guards<'a>| {
            let mut spare = Vec::from_iter(after.iter().filter(|(gate, _)| before.get(gate).is_none()));
            for (gate, asked) in before.iter() {
                if let Some(asks) = after.get(gate) {
                    losses.conditional.extend((!asked.implies(asks)).then(|| (*gate, asks.beyond(asked))));
                } else if let Some(at) = spare.iter().position(|(other, asks)| {
                    asked.implies(asks)
                        && *as_strict.entry((*gate, **other)).or_insert_with(|| self.is_as_strict(gate, other))
                }) {
                    spare.remove(at);
                    losses.replaced.insert(*gate);
                } else {
                    let steps = losses.bypassed.entry(*gate).or_default();
                    steps.extend((steps.last() != Some(&place)).then_some(place));
                }
            }
        };
        for (place, guards, targets) in targets(self.after, new) {
            targets
                .iter()
                .filter_map(|target| guarded.get(target)?.as_ref())
                .for_each(|it| compare(place, it, &guards));
        }
        if let (Some(before), Some(after)) = (&self.before.flow(root).completed, &self.after.flow(root).completed)
            && self.is_completion_watched(root)
        {
            compare((root, "the end, on which a hook waits,"), before, after);
        }
        losses
    }

    fn is_completion_watched(&self, root: &Key) -> bool {
        root.workflow_name()
            .is_some_and(|name| self.after.hooks_on(&status_key(&name, RunStatus::Completed)).next().is_some())
    }

    /// The right to approve goes by the step's name, so it takes all principals to tell.
    fn is_as_strict(&self, old: &Place, new: &Place) -> bool {
        let gates = step(self.before, old)
            .zip(step(self.after, new))
            .and_then(|(old, new)| old.gate.as_ref().zip(new.gate.as_ref()));
        let [had, has] = [old, new].map(|(key, step)| Some(Permission::approve(&key.workflow_name()?, step)));
        let (Some((old, new)), Some((had, has)), Some(state)) = (gates, had.zip(has), self.after.whole()) else {
            return false;
        };
        let mut actors = state.principals().map(|(key, _)| state.actor(&key.name));
        concessions(old, new).is_empty() && actors.all(|actor| actor.holds(&had) || !actor.holds(&has))
    }

    fn detours(
        &self,
        root: &Key,
        member: &Member<'a>,
        [old, new]: [&'a Workflow; 2],
        losses: &Losses<'a>,
    ) -> Vec<String> {
        let (mut messages, mut work) = (Vec::new(), MOST_WORK);
        let guards: HashMap<&str, _> = member.flow.reached.iter().map(|(step, guards)| (&*step.name, guards)).collect();
        let inner = member.flow.reached.iter().flat_map(|(step, _)| step.nested());
        let bodies = old.nested().map(|it| (it.steps, member.key != root)).chain(inner.map(|it| (it.steps, true)));
        for (steps, is_followed) in bodies {
            let asking = steps.iter().map(|step| gates_in(self.before, member.key, step)).enumerate();
            let asking = Vec::from_iter(asking.filter(|(_, gates)| !gates.is_empty()));
            let body = asking.first().and_then(|_| new.body(&old.bodies_around(&steps[0].name)?.pop()?));
            let Some([before, after]) = body.map(|body| [steps, body].map(Graph::of)) else { continue };
            for (at, gates) in asking {
                let left = new.step(&steps[at].name).map(|it| gates_in(self.after, member.key, it)).unwrap_or_default();
                // To leave out a step that acts, and that nothing follows, is to do less.
                let end_counts = is_followed && !steps[at].acts();
                for gate in gates.iter().filter(|it| !losses.bypassed.contains_key(it) && !losses.replaced.contains(it))
                {
                    let approval = format!("the approval at {}", name(root, gate));
                    let is_behind = &|step: &str| guards.get(step).is_none_or(|guards| guards.get(gate).is_some());
                    let subject = Subject { at, still_asks: left.contains(gate), end_counts, is_behind };
                    match before.compare(&after, &subject, &mut work) {
                        Verdict::Same => {}
                        Verdict::Detour { from, to } => {
                            let to = listed(to.into_iter().map(|step| name(root, &(member.key, step))));
                            let from = name(root, &(member.key, from));
                            messages.push(format!("more runs may now get from {from} to {to} without {approval}"));
                        }
                        Verdict::TooLarge => {
                            messages.push(format!(
                                "there are too many ways to tell if more go around {approval}, or a later one"
                            ));
                            return messages;
                        }
                    }
                }
            }
        }
        messages
    }
}

fn step<'a>(side: &Side<'a>, (key, name): &Place) -> Option<&'a Step> {
    side.workflow(key)?.1.step(name)
}

/// Its own, and those inside it or in its child.
fn gates_in<'a>(side: &Side<'a>, workflow: &'a Key, step: &'a Step) -> BTreeSet<Place<'a>> {
    let can_ask = |step: &Step| step.gate.as_ref().is_some_and(|it| Conjuncts::of(it.terms.r#if.as_ref()).is_some());
    let mut gates = BTreeSet::from_iter(can_ask(step).then_some((workflow, &*step.name)));
    let bodies = step.nested().filter(|body| body.kind != BodyKind::Undo);
    gates.extend(bodies.flat_map(|body| body.steps).flat_map(|inner| gates_in(side, workflow, inner)));
    let child = step.child().map(Key::runnable).filter(|child| side.flow(child).asks);
    for Member { key, flow, .. } in child.iter().flat_map(|child| side.family(child)) {
        gates.extend(flow.reached.iter().filter(|(step, _)| can_ask(step)).map(|(step, _)| (key, &*step.name)));
    }
    gates
}

fn only_asks(step: &Step) -> bool {
    step.calls().next().is_none() && step.child().is_none() && !step.has_bodies()
}

fn weakened(root: &Key, member: &Member, new: &Workflow) -> Vec<String> {
    let gates = member
        .flow
        .reached
        .iter()
        .filter_map(|(old, _)| Some((old, old.gate.as_ref()?, new.step(&old.name)?.gate.as_ref()?)));
    let messages = gates.flat_map(|(step, old, new)| {
        let gate = name(root, &(member.key, &step.name));
        concessions(old, new).into_iter().map(move |concession| format!("the gate at {gate} {concession}"))
    });
    messages.collect()
}

/// Each as the end of a sentence about the gate.
fn concessions(Gate { terms: old, .. }: &Gate, Gate { terms: new, .. }: &Gate) -> Vec<String> {
    let fewer = (new.count < old.count)
        .then(|| format!("now takes {}, not {}", count(new.count as usize, "approval"), old.count));
    let admitted =
        old.exclude.iter().filter(|it| !new.exclude.contains(it)).map(|it| format!("no longer excludes {it}"));
    let dropped = old.fields.iter().filter(|it| it.is_needed());
    let dropped = dropped.filter(|field| new.fields.iter().filter(|it| it.is_needed()).all(|it| it.name != field.name));
    fewer
        .into_iter()
        .chain(admitted)
        .chain(dropped.map(|it| format!("no longer needs the field {}", it.name)))
        .collect()
}

fn name(root: &Key, (key, step): &Place) -> String {
    if *key == root { (*step).into() } else { format!("{step} of {}", title(key)) }
}

fn listed(names: impl Iterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    if names.len() > MOST_NAMED + 1 {
        let more = format!("{} more", names.len() - MOST_NAMED);
        names.splice(MOST_NAMED.., [more]);
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}
