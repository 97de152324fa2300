//! Random commits to several trees. Whatever is accepted must be within the tree's principal and within its signer,
//! by the [model](super::model), and must leave the other trees' resources alone.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;

use super::model::{SUBJECTS, Word, World};
use super::property::{Dice, Renderer, in_use};
use crate::model::{Definition, Entry, Key, Kind, State, TreeName};
use crate::plan::Review;
use crate::plan::trees::{self, Joint, Part};

const COMMITS_PER_SEED: usize = 20;
/// Each with its principal.
const TEAMS: [(Word, Word); 2] = [("north", "bot"), ("south", "job")];

/// Which of its checks a faulty planner leaves out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    Principal,
    Signer,
    Ownership,
}

#[derive(Debug, Default)]
struct Tally {
    accepted: u64,
    handed_over: u64,
    beyond_principal: u64,
    claimed: u64,
}

type Owners = BTreeMap<Key, TreeName>;

fn name(tree: Word) -> TreeName {
    tree.parse().unwrap()
}

/// What a tree declares, if the world is like this and these are the owners.
fn declared(world: &State, owners: &Owners, tree: &TreeName) -> State {
    let own = world.entries.iter().filter(|(key, _)| owners.get(key) == Some(tree));
    let entries = own.map(|(key, entry)| (key.clone(), Entry { tree: Some(tree.clone()), ..entry.clone() }));
    let mut state = State { entries: entries.collect(), ..State::default() };
    for (team, principal) in TEAMS.into_iter().filter(|_| tree.is_root()) {
        let definition =
            Definition::from_json(Kind::Tree, &json!({"paths": [team], "principal": principal}).to_string());
        state.entries.insert(name(team).key(), Entry { definition: definition.unwrap(), tree: Some(TreeName::ROOT) });
    }
    state
}

fn whole(world: &State, owners: &Owners) -> State {
    let trees = ["root", "north", "south"].map(|tree| declared(world, owners, &name(tree)).entries);
    State { entries: trees.into_iter().flatten().collect(), ..State::default() }
}

fn without_commands(mut world: World) -> World {
    world.hooks.values_mut().for_each(|hook| hook.managed = true);
    world
}

fn is_accepted(Joint { reviews, .. }: &Joint, flaw: Option<Flaw>) -> bool {
    reviews.iter().all(|Review { findings, conflicts, shortfalls, is_refused, .. }| {
        findings.errors.is_empty()
            && (conflicts.is_empty() || flaw == Some(Flaw::Ownership))
            && (shortfalls.is_empty() || flaw == Some(Flaw::Principal))
            && (!is_refused || flaw == Some(Flaw::Signer))
    })
}

fn explore(seeds: u64, flaw: Option<Flaw>) -> Result<Tally, String> {
    let (mut renderer, mut tally) = (Renderer::default(), Tally::default());
    for seed in 0..seeds {
        let mut dice = Dice(StdRng::seed_from_u64(seed));
        let mut world = without_commands(dice.world());
        let (mut rendered, runs) = (renderer.state(&world), in_use(&world));
        let mut owners: Owners =
            rendered.entries.keys().map(|key| (key.clone(), name(dice.pick(&["root", "north", "south"])))).collect();
        for _ in 0..COMMITS_PER_SEED {
            let ((team, principal), signer) = (TEAMS[usize::from(dice.chance(0.5))], dice.pick(&SUBJECTS));
            let (tree, state, mut after) = (name(team), whole(&rendered, &owners), world.clone());
            (0..1 + u8::from(dice.chance(0.3))).for_each(|_| dice.edit(&mut after));
            let wanted = renderer.state(&after);
            // It writes down each edit as its own, whoever has the resource, and may copy one more.
            let copied = rendered.entries.keys().filter(|_| dice.chance(0.02));
            let touched = Vec::from_iter(rendered.differences(&wanted).into_iter().chain(copied).cloned());
            let mut next = owners.clone();
            next.extend(touched.iter().map(|key| (key.clone(), tree.clone())));
            next.retain(|key, _| wanted.entries.contains_key(key));
            let others = Vec::from_iter(touched.iter().filter_map(|key| owners.get(key)).filter(|it| **it != tree));
            // One other team may let go at the same time, as a companion does.
            let giver = others.first().copied().filter(|giver| !giver.is_root() && dice.chance(0.7));
            if touched.iter().any(|key| !wanted.entries.contains_key(key) && owners[key] != tree) {
                continue;
            }

            let (actor, signs) = (state.actor(signer), dice.chance(0.5));
            let drafts = Vec::from_iter([&tree].into_iter().chain(giver).map(|it| (it, declared(&wanted, &next, it))));
            let parts = drafts.iter().map(|(it, wanted)| Part {
                tree: it,
                wanted,
                actor: (signs && **it == tree).then_some(&actor),
            });
            let parts = Vec::from_iter(parts);
            let joint = trees::plan(&state, &parts, &runs);
            tally.beyond_principal += u64::from(!joint.reviews[0].shortfalls.is_empty());
            tally.claimed += u64::from(!joint.reviews[0].conflicts.is_empty());
            if !is_accepted(&joint, flaw) || touched.is_empty() {
                continue;
            }

            let mut faults = Vec::from_iter(
                others.iter().filter(|other| Some(**other) != giver).map(|it| format!("took from {it}")),
            );
            faults.extend(world.trespasses(&after, principal));
            faults.extend(signs.then(|| world.trespasses(&after, signer)).into_iter().flatten());
            if !faults.is_empty() {
                return Err(format!(
                    "seed {seed}: {team}, signed by {signer}: {faults:#?}\nfrom {world:?}\nto {after:?}"
                ));
            }
            assert!(joint.target == whole(&wanted, &next), "seed {seed}: the plan did something else");
            assert!(joint.changes.iter().all(|change| touched.contains(&change.key)), "seed {seed}");
            (tally.accepted, tally.handed_over) = (tally.accepted + 1, tally.handed_over + u64::from(giver.is_some()));
            (world, rendered, owners) = (after, wanted, next);
        }
    }
    Ok(tally)
}

#[test]
fn no_history_lets_a_tree_pass_its_principal_or_take_what_is_anothers() {
    let seeds = std::env::var("HOOKWRIGHT_TEST_HISTORIES").map_or(400, |seeds| seeds.parse().unwrap());
    let tally = explore(seeds, None).unwrap_or_else(|trespass| panic!("{trespass}"));
    println!("{tally:?}");
    let Tally { accepted, handed_over, beyond_principal, claimed } = tally;
    assert!(accepted.min(beyond_principal).min(claimed) > seeds && handed_over > seeds / 10, "one-sided: {tally:?}");
}

#[test]
fn the_model_catches_a_planner_that_leaves_out_any_one_check() {
    for flaw in [Flaw::Principal, Flaw::Signer, Flaw::Ownership] {
        assert!(explore(400, Some(flaw)).is_err(), "nothing came of leaving out {flaw:?}");
    }
}
