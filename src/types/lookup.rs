//! Which operation of a document a request is, or which it was meant to be.

use std::cmp::Reverse;

use super::finding::{Mark, Problem};
use super::fit::Misfit;
use super::matching::{Leeway, MOST_SEGMENTS, Match, Route, Routes, Segment};
use super::operation::Operation;
use super::request::Request;
use super::schema::Schema;
use crate::model::Method;

pub type Found<'a> = (Operation<'a>, Match<'a>);
/// `Ok(None)` if it may be one of several.
pub type Sought<'a> = Result<Option<Found<'a>>, Misfit>;
type Candidate<'a> = (&'a Route, Match<'a>);

#[derive(Clone, Copy, PartialEq)]
enum Methods {
    Own,
    All,
}

struct Lookup<'r, 'a> {
    request: &'r Request<'a>,
    routes: &'a Routes,
    document: Schema<'a>,
    path: Vec<Segment>,
}

pub fn operation_of<'a>(request: &Request<'a>, routes: &'a Routes, document: Schema<'a>) -> Sought<'a> {
    if request.path.len() > MOST_SEGMENTS {
        return Ok(None);
    }
    let path = request.path.iter().map(|(segment, _)| segment.clone()).collect();
    let lookup = Lookup { request, routes, document, path };
    let mut found = lookup.first(Leeway::Exact, Methods::Own);
    if found.is_empty() && lookup.first(Leeway::Slip, Methods::Own).is_empty() {
        // A path that is all there under another method is that, and no guess at some other.
        let least = most_letters(&lookup.first(Leeway::Exact, Methods::All));
        found = lookup.first(Leeway::Loose, Methods::Own);
        found.retain(|(_, it)| it.letters >= least || it.guesses > 0);
        if found.is_empty() && lookup.may_be_below_a_secret() {
            return Ok(None);
        }
    }
    if found.is_empty() { Err(lookup.complaint()) } else { Ok(lookup.likeliest(found)) }
}

fn most_letters(all: &[Candidate]) -> usize {
    all.iter().map(|(_, it)| it.letters).max().unwrap_or(0)
}

impl<'a> Lookup<'_, 'a> {
    fn matching(&self, path: &[Segment], leeway: Leeway, methods: Methods) -> Vec<Candidate<'a>> {
        let own = self.request.method;
        let is_wanted =
            |method| methods == Methods::All || method == own || (own, method) == (Method::Head, Method::Get);
        let routes = self.routes.all.iter().filter(|route| is_wanted(route.method));
        routes.filter_map(|route| Some((route, route.matches(path, leeway)?))).collect()
    }

    /// Those of the likeliest start of the document's paths at which there are any.
    fn first(&self, leeway: Leeway, methods: Methods) -> Vec<Candidate<'a>> {
        let each = self.routes.starts(&self.path, self.request.base).into_iter().map(|start| {
            let mut found = self.matching(&self.path[start..], leeway, methods);
            found.retain(|it| if leeway == Leeway::Loose { self.spans(it, false) } else { self.takes_constants(it) });
            found
        });
        each.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// So that `/pulls/coments` is not taken for `/pulls/{number}`.
    fn takes_constants(&self, (route, found): &Candidate<'a>) -> bool {
        let is_constant = |(at, _): &(usize, &str)| self.request.segment(*at).0.is_fixed();
        !found.parameters.iter().any(is_constant)
            || Operation::of(route, self.document).is_none_or(|it| self.request.path_misfits(it, found).is_empty())
    }

    /// Whether the parameters that stand for several segments may do so, or `surely` do.
    fn spans(&self, (route, found): &Candidate<'a>, surely: bool) -> bool {
        let spans = |it: Operation, name| it.spans(name).is_some_and(|is_marked| is_marked || !surely);
        Operation::of(route, self.document).is_none_or(|it| found.spanning.iter().all(|name| spans(it, name)))
    }

    fn may_be_below_a_secret(&self) -> bool {
        let (path, has_no_text) =
            ([&[Segment::Several], &self.path[..]].concat(), !self.path.iter().any(Segment::is_fixed));
        self.request.is_base_hidden
            && self.matching(&path, Leeway::Loose, Methods::Own).iter().any(|(_, it)| it.letters > 0 || has_no_text)
    }

    /// The one that has as its own text all that any of the others has, and more.
    fn likeliest(&self, mut found: Vec<Candidate<'a>>) -> Option<Found<'a>> {
        let rank = |(route, it): &Candidate| {
            (it.letters, Reverse(it.guesses + it.spanning.len()), route.method == self.request.method)
        };
        found.sort_by_key(rank);
        let best = found.pop().filter(|best| self.spans(best, true))?;
        let is_alone = found.iter().all(|other| other.1.fixed & !best.1.fixed == 0 && rank(other) < rank(&best));
        Some((Operation::of(best.0, self.document).filter(|_| is_alone)?, best.1))
    }

    /// The route that it would be if one of its placeholders kept its slashes.
    fn with_slashes(&self) -> Option<&'a Route> {
        (0..self.path.len()).filter(|at| matches!(self.path[*at], Segment::Filled(..))).find_map(|at| {
            let path = [&self.path[..at], &[Segment::Several], &self.path[at + 1..]].concat();
            let found = Lookup { path, ..*self }.first(Leeway::Exact, Methods::Own).into_iter();
            Some(found.max_by_key(|(_, it)| it.letters)?.0)
        })
    }

    fn complaint(&self) -> Misfit {
        let (mut mark, mut hint) =
            (Mark::Value(Vec::new()), "; if the document lacks it, add unchecked: true to the step".into());
        let others = self.first(Leeway::Exact, Methods::All);
        let tries = [(Leeway::Slip, Methods::Own), (Leeway::Likeness, Methods::Own), (Leeway::Slip, Methods::All)];
        let mut nearest = tries
            .into_iter()
            .filter_map(|(leeway, methods)| self.first(leeway, methods).into_iter().max_by_key(|(_, it)| it.letters));
        if !others.is_empty() {
            let best = others.iter().filter(|(_, it)| it.letters == most_letters(&others));
            hint = format!("; set method to {}", Vec::from_iter(best.map(|(it, _)| it.method.as_str())).join(" or "));
        } else if let Some(route) = self.with_slashes().filter(|_| self.first(Leeway::Slip, Methods::Own).is_empty()) {
            hint = format!("; for {}, write {{{{+…}}}} where a value holds a slash", route.path);
        } else if let Some((route, found)) = nearest.next() {
            hint = format!("; did you mean {} {}?", route.method, route.path);
            if let Some(Segment::Fixed(word)) = found.wrong.map(|at| &self.request.segment(at).0) {
                mark = Mark::Word(word.clone());
            }
        }
        let path = Vec::from_iter(self.path[self.request.base..].iter().map(Segment::to_string)).join("/");
        Misfit {
            mark,
            problem: Problem::new(true, format!("there is no operation {} /{path}{hint}", self.request.method)),
        }
    }
}
