//! A request, as far as it is known, and whether it fits its operation.

use std::borrow::Cow;

use super::finding::{Mark, Problem};
use super::fit::{Fitting, Misfit, stem};
use super::matching::{Match, Segment};
use super::operation::{Body, Operation};
use super::select::Listing;
use super::shape::{Kind, Object, Origin, Shape, Type};
use crate::lang::Member;
use crate::model::{Encoding, Method};

/// Those that the daemon sets, or that OpenAPI says to ignore.
const SET_ANYWAY: [&str; 8] = [
    "accept",
    "authorization",
    "content-length",
    "content-type",
    "host",
    "idempotency-key",
    "transfer-encoding",
    "user-agent",
];

/// Some documents ask for the credentials as a parameter, though the service takes them in the usual header too.
const CREDENTIALS: [&str; 5] = ["token", "access_token", "api_key", "apikey", "x-api-key"];
/// Services take these for an id, which their documents pass over.
const WORDS_FOR_IDS: [&str; 7] = ["me", "self", "current", "latest", "default", "_", "-"];

pub struct Request<'a> {
    pub method: Method,
    /// With those of the connection.
    pub path: Vec<(Segment, Type<'a>)>,
    /// How many of them are the connection's.
    pub base: usize,
    /// Whether a secret may hold more before them.
    pub is_base_hidden: bool,
    /// Each with the field that it is written in. `None` for the connection's, which all its operations get.
    pub queries: Vec<(Option<&'static str>, Type<'a>)>,
    /// With their values, if those are spelled out. The step's come last.
    pub headers: Vec<(&'a str, Option<&'a str>)>,
    pub body: Option<Type<'a>>,
    /// As against being the payload.
    pub is_body_written: bool,
    pub encoding: Encoding,
    /// Whether its connection has `auth`.
    pub has_credentials: bool,
}

/// By the field that each is about.
pub type Misfits = Vec<(&'static str, Misfit)>;

impl<'a> Request<'a> {
    pub fn header(&self, name: &str) -> Option<Option<&'a str>> {
        self.headers.iter().rev().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
    }

    fn excused(&self) -> &'static [&'static str] {
        if self.has_credentials { &CREDENTIALS } else { &[] }
    }

    pub fn segment(&self, from_end: usize) -> &(Segment, Type<'a>) {
        &self.path[self.path.len() - 1 - from_end]
    }

    pub fn path_misfits(&self, operation: Operation, found: &Match) -> Vec<Misfit> {
        let (wanted, title, mut misfits) = (operation.parameters("path"), operation.title(), Vec::new());
        for (at, name) in &found.parameters {
            let ((segment, value), Some(field)) = (self.segment(*at), wanted.fields.get(*name)) else { continue };
            let is_a_word = matches!(segment, Segment::Fixed(word) if WORDS_FOR_IDS.contains(&&**word));
            let own = Fitting::new(&title, [name, "field"], true)
                .fit(value, &field.r#type)
                .into_iter()
                .filter(|_| !is_a_word);
            let mark =
                if let Segment::Fixed(word) = segment { Mark::Word(word.clone()) } else { Mark::Value(Vec::new()) };
            misfits.extend(own.map(|it| Misfit { mark: mark.clone(), ..it }));
        }
        misfits
    }

    pub fn misfits(&self, operation: Operation<'a>, found: &Match) -> Misfits {
        let mut misfits = Vec::from_iter(self.path_misfits(operation, found).into_iter().map(|it| ("url", it)));
        let title = operation.title();
        if operation.is_deprecated() {
            misfits.push(("url", whole(false, format!("{title} is deprecated"))));
        }
        self.check_query(operation, &mut misfits);
        let headers = operation.parameters("header");
        for name in headers.required.iter().filter(|name| headers.demands(name) && self.header(name).is_none()) {
            if !SET_ANYWAY.iter().chain(self.excused()).any(|it| it.eq_ignore_ascii_case(name)) {
                misfits.push(("url", whole(true, format!("{title} needs the header {name:?}"))));
            }
        }
        self.check_body(operation, &mut misfits);
        misfits
    }

    fn check_body(&self, operation: Operation<'a>, misfits: &mut Misfits) {
        let title = operation.title();
        let nothing = Type::object(Object::empty(), Origin::Written);
        let Some(body) =
            self.body.as_ref().or((operation.needs_body() && self.method.takes_body()).then_some(&nothing))
        else {
            return;
        };
        let (encoding, wanted) = match operation.body(self.encoding, self.header("content-type").flatten()) {
            Body::Taken(wanted) => (self.encoding, wanted),
            Body::Encoded(other) => {
                let advice = format!("{title} does not take {}; set encoding to {other}", self.encoding);
                misfits.extend(self.body.as_ref().map(|_| ("url", whole(false, advice))));
                (other, if let Body::Taken(wanted) = operation.body(other, None) { wanted } else { Type::Any })
            }
            Body::Unlisted => {
                let has_fields = body.shapes().is_some_and(|all| !Listing::of(&all).names().is_empty());
                let advice = format!("{title} lists no body; if the document lags, add unchecked: true to the step");
                misfits.extend((has_fields && self.is_body_written).then(|| ("input", whole(false, advice))));
                return;
            }
        };
        let mut fitting = Fitting::new(&title, ["its body", "field"], encoding == Encoding::Form);
        fitting.excused = self.excused();
        let mut found = fitting.fit(body, &wanted);
        // A service that takes an encoding which its document lacks may well take other values in it.
        found.retain(|it| encoding == self.encoding || matches!(it.mark, Mark::Key(_)));
        let found = found.into_iter().filter(|it| self.body.is_some() || matches!(it.mark, Mark::Key(_)));
        misfits.extend(found.map(|it| ("input", it)));
    }

    fn check_query(&self, operation: Operation<'a>, misfits: &mut Misfits) {
        let (mut wanted, title) = (Object::clone(&operation.parameters("query")), operation.title());
        let mut missing = wanted.required.clone();
        missing.retain(|name| wanted.demands(name) && !self.excused().contains(&&**name));
        wanted.required.clear();
        let wanted = [Shape::new(Kind::Object(wanted.into()), Origin::Document)];
        for (field, query) in &self.queries {
            let shapes = query.present().unwrap_or_default();
            let given = Listing::of(&shapes);
            let is_given = |name: &Cow<str>| {
                let is_it = |own: &str| stem(own) == stem(name) || Listing::of(&wanted).slip(own) == Some(name);
                given.0.iter().any(|(it, _)| {
                    it.other(None).is_some() || it.fields.iter().any(|(own, it)| is_it(own) && !it.r#type.is_null())
                })
            };
            missing.retain(|name| !given.0.is_empty() && !is_given(name));
            let Some(field) = field else { continue };
            for mut misfit in
                Fitting::new(&title, ["its query", "query parameter"], true).fit(query, &Type::of(wanted.clone()))
            {
                misfit.mark = match (*field, misfit.mark.clone()) {
                    ("url", Mark::Key(ref way) | Mark::Value(ref way)) if let Some(Member::Key(name)) = way.first() => {
                        Mark::Word(name.clone())
                    }
                    ("pages", Mark::Key(way)) => Mark::Key([vec![Member::Key("query".into())], way].concat()),
                    ("pages", Mark::Value(way)) => Mark::Value([vec![Member::Key("query".into())], way].concat()),
                    (_, mark) => mark,
                };
                misfits.push((field, misfit));
            }
        }
        let problems =
            missing.iter().map(|name| Problem::new(true, format!("{title} needs the query parameter {name:?}")));
        misfits.extend(problems.map(|problem| ("query", Misfit { mark: Mark::Key(Vec::new()), problem })));
    }
}

/// One that is about all of a field.
fn whole(is_error: bool, message: String) -> Misfit {
    Misfit { mark: Mark::Value(Vec::new()), problem: Problem::new(is_error, message) }
}
