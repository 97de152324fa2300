//! Whether a value can fit where it is sent. Only what can never fit is a misfit.

use std::borrow::Cow;
use std::collections::HashSet;

use super::describe::families;
use super::finding::{Mark, Problem};
use super::select::{Listing, as_text, outside_enum};
use super::shape::{Kind, Object, Origin, Shape, Type, is_documented};
use crate::base::Node;
use crate::lang::Member;

/// How many pairs of a value and a type are looked at. The rest is let through.
const MOST_PAIRS: usize = 50_000;

#[derive(Clone)]
pub struct Misfit {
    pub mark: Mark,
    pub problem: Problem,
}

pub struct Fitting<'s> {
    /// What takes the value, such as `POST /users`.
    taker: &'s str,
    /// What the whole is called, and one of its fields.
    nouns: [&'s str; 2],
    /// In a URL or a form, all values are text, and null is left out.
    is_text: bool,
    /// The fields of the whole that count as given.
    pub excused: &'s [&'s str],
    way: Vec<Member>,
    pairs: usize,
}

impl<'s> Fitting<'s> {
    pub fn new(taker: &'s str, nouns: [&'s str; 2], is_text: bool) -> Self {
        Self { taker, nouns, is_text, excused: &[], way: Vec::new(), pairs: 0 }
    }

    pub fn fit(&mut self, value: &Type, wanted: &Type) -> Vec<Misfit> {
        self.pairs += 1;
        let known = (self.pairs < MOST_PAIRS).then(|| value.present().zip(wanted.present()));
        let Some((ours, theirs)) = known.flatten() else { return Vec::new() };
        self.best(ours.iter(), |fitting, shape| (0, fitting.shape(shape, &theirs)))
    }

    /// The misfits of the alternative that comes nearest. `fit` also says how little it is like the one that was meant.
    fn best<T>(
        &mut self,
        all: impl Iterator<Item = T>,
        mut fit: impl FnMut(&mut Self, T) -> (usize, Vec<Misfit>),
    ) -> Vec<Misfit> {
        let badness = |(distance, found): &(usize, Vec<Misfit>)| {
            let errors = found.iter().filter(|it| it.problem.is_error).count();
            (errors > 0, *distance, errors, found.len())
        };
        let mut best = None;
        for alternative in all {
            let found = fit(self, alternative);
            if found.1.is_empty() {
                return Vec::new();
            }
            best = best.into_iter().chain([found]).min_by_key(badness);
        }
        best.map(|(_, found)| found).unwrap_or_default()
    }

    fn shape(&mut self, ours: &Shape, theirs: &[Shape]) -> Vec<Misfit> {
        let takers = Vec::from_iter(theirs.iter().filter(|it| self.can_be(ours, &it.kind)));
        let lists = theirs.iter().filter(|it| matches!(it.kind, Kind::List(_)));
        let items_wanted = || Type::of(lists.clone().cloned()).items();
        match &ours.kind {
            Kind::List(items) if self.is_text && takers.is_empty() => {
                self.items(ours, items, &Type::of(theirs.to_vec()))
            }
            Kind::List(items) if !takers.is_empty() => self.items(ours, items, &items_wanted()),
            // One item stands for a list, and so do several with commas between them.
            Kind::Boolean | Kind::Integer | Kind::Number | Kind::String
                if self.is_text && lists.clone().next().is_some() =>
            {
                Vec::new()
            }
            _ if takers.is_empty() => {
                let (is, takes) = (families(std::slice::from_ref(ours)), families(theirs));
                let message = format!("{} takes {takes} as {}, and this is {is}", self.taker, self.name());
                vec![self.misfit(Mark::Value, Problem::new(is_documented(theirs), message))]
            }
            Kind::Object(object) if ours.origin == Origin::Written => self.object(object, &Listing::of(theirs)),
            _ if ours.origin == Origin::Written => {
                let outside = ours.values.iter().filter_map(|it| outside_enum(&as_text(it), &takers, &self.name()));
                Vec::from_iter(outside).into_iter().map(|problem| self.misfit(Mark::Value, problem)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn can_be(&self, ours: &Shape, wanted: &Kind) -> bool {
        let spells =
            |is_it: fn(&str) -> bool| ours.values.is_empty() || ours.values.iter().any(|it| is_it(&as_text(it)));
        match (&ours.kind, wanted) {
            (Kind::List(_) | Kind::Object(_), _) | (_, Kind::List(_) | Kind::Object(_)) => {
                // Such a parameter is often JSON in a string.
                let is_encoded = self.is_text && matches!((&ours.kind, wanted), (Kind::String, Kind::Object(_)));
                ours.kind.family() == wanted.family() || is_encoded && spells(|it| it.starts_with('{'))
            }
            (_, Kind::Integer | Kind::Number) if self.is_text => spells(|it| it.parse::<f64>().is_ok()),
            (_, Kind::Boolean) if self.is_text => {
                spells(|it| it.len() < 2 || it.to_lowercase().parse::<bool>().is_ok())
            }
            _ if self.is_text => true,
            (Kind::Number, Kind::Integer) => ours.values.is_empty() || ours.origin != Origin::Written,
            (ours, wanted) => ours.family() == wanted.family(),
        }
    }

    fn items(&mut self, list: &Shape, items: &[Type], wanted: &Type) -> Vec<Misfit> {
        let each = items.iter().enumerate().map(|(at, item)| self.inside(Member::Index(at as i64), item, wanted));
        let each = Vec::from_iter(each);
        if list.origin != Origin::Written && each.iter().any(Vec::is_empty) {
            Vec::new()
        } else {
            each.into_iter().flatten().collect()
        }
    }

    fn inside(&mut self, member: Member, value: &Type, wanted: &Type) -> Vec<Misfit> {
        self.way.push(member);
        let found = self.fit(value, wanted);
        self.way.pop();
        found
    }

    /// A field counts as listed if any alternative lists it, since documents spread them over several.
    fn object(&mut self, ours: &Object, theirs: &Listing) -> Vec<Misfit> {
        let (mut found, mut given) = (Vec::new(), HashSet::new());
        given.extend(self.excused.iter().filter(|_| self.way.is_empty()));
        let (holder, noun) = self.holder();
        for (key, field) in &ours.fields {
            // A form spells `a: {b: 1}` as `a[b]`, and so may a document.
            let name = if self.is_text && !theirs.lists(key) { stem(key) } else { key };
            let parts = Vec::from_iter(
                self.is_text.then(|| theirs.names()).into_iter().flatten().filter(|it| stem(it) == name),
            );
            if !field.r#type.is_null() || !self.is_text && theirs.takes_null(name) {
                given.extend([name].into_iter().chain(parts.iter().copied().filter(|_| name == key)));
            }
            let remedy = "add unchecked: true to the step";
            let is_listed = theirs.lists(name) || !parts.is_empty();
            if let Some(mut problem) = (!is_listed).then(|| theirs.complaint(name, [&holder, noun, remedy])).flatten() {
                // One finding tells of a required field that is misspelt, also where others are taken.
                let meant = theirs.slip(name).filter(|meant| !ours.fields.contains_key(*meant));
                problem.is_error |= meant.is_some_and(|meant| {
                    theirs.0.iter().all(|(it, origin)| *origin == Origin::Document && it.demands(meant))
                });
                given.extend(meant.filter(|_| problem.is_error));
                found.push(Misfit {
                    mark: Mark::Key([&self.way[..], &[Member::Key(key.to_string())]].concat()),
                    problem,
                });
            }
        }
        found.extend(self.best(theirs.0.iter(), |fitting, (wanted, origin)| {
            let mut found = fitting.fields(ours, wanted, theirs);
            let is_missing = |name: &&Cow<str>| {
                !given.contains(&***name) && wanted.demands(name) && ours.other(Some(name)).is_none()
            };
            for name in wanted.required.iter().filter(is_missing) {
                let but = if ours.fields.contains_key(name) { ", and it is null" } else { "" };
                let problem =
                    Problem::new(*origin == Origin::Document, format!("{holder} needs the {noun} {name:?}{but}"));
                found.push(fitting.misfit(Mark::Key, problem));
            }
            (ours.fields.keys().filter(|name| !wanted.fields.contains_key(*name)).count(), found)
        }));
        found
    }

    /// The values of those that are given, against one of the alternatives.
    fn fields(&mut self, ours: &Object, wanted: &Object, all: &Listing) -> Vec<Misfit> {
        let each = ours.fields.iter().flat_map(|(name, field)| {
            let listed = wanted.fields.get(name).map(|it| it.r#type.clone());
            let is_elsewhere = all.lists(name) || self.is_text && name.contains('[');
            let wanted = listed.or_else(|| wanted.other(Some(name)).filter(|_| !is_elsewhere)).unwrap_or_default();
            self.inside(Member::Key(name.to_string()), &field.r#type, &wanted)
        });
        each.collect()
    }

    /// What the object at hand is called, and one of its fields.
    fn holder(&self) -> (String, &'s str) {
        match &self.way[..] {
            [] => (self.taker.to_owned(), self.nouns[1]),
            _ => (format!("{} of {}", self.name(), self.taker), "field"),
        }
    }

    fn name(&self) -> String {
        let each = self.way.iter().map(|member| match member {
            Member::Key(key) => format!(".{key}"),
            Member::Index(index) => format!("[{index}]"),
        });
        match String::from_iter(each).strip_prefix('.') {
            Some(name) => name.into(),
            None if self.way.is_empty() => self.nouns[0].into(),
            None => format!("an item of {}", self.nouns[0]),
        }
    }

    fn misfit(&self, mark: fn(Vec<Member>) -> Mark, problem: Problem) -> Misfit {
        Misfit { mark: mark(self.way.clone()), problem }
    }
}

/// `a`, of `a[b]`.
pub fn stem(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

impl Object<'_> {
    /// Documents also call those fields required that only an answer has, or that have a default.
    pub fn demands(&self, name: &str) -> bool {
        let is_made_there =
            |it: &Type| it.keyword("default").is_some() || it.keyword("readOnly").and_then(Node::as_bool) == Some(true);
        self.required.iter().any(|it| it == name) && self.fields.get(name).is_some_and(|it| !is_made_there(&it.r#type))
    }
}
