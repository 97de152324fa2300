//! One operation of an OpenAPI document: what it takes, and what it answers.

use std::borrow::Cow;
use std::rc::Rc;

use super::document::follow;
use super::matching::Route;
use super::schema::Schema;
use super::shape::{Field, Kind, Object, Origin, Others, Type};
use crate::base::Node;
use crate::model::{Encoding, Method};

/// Documents say that a parameter may hold slashes in several ways, and many only by its name.
const NAMES_WITH_SLASHES: [&str; 12] =
    ["path", "ref", "key", "name", "parent", "resource", "file", "branch", "uri", "url", "scope", "proxy"];

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    route: &'a Route,
    /// Its own node, in its document.
    pub own: Schema<'a>,
    item: Node<'a>,
}

pub enum Body<'a> {
    Unlisted,
    /// It takes only this other one of the encodings.
    Encoded(Encoding),
    Taken(Type<'a>),
}

fn is_in(encoding: Encoding, media_type: &str) -> bool {
    match encoding {
        Encoding::Json => media_type.contains("json"),
        Encoding::Form => media_type.contains("form-urlencoded"),
        Encoding::Text => false,
    }
}

/// Also a vendor's name for it, such as `application/vnd.github.v3+json`, but not one for another form of the answer.
fn is_plain_json(accept: &str) -> bool {
    let is_version = |part: &str| part.strip_prefix('v').is_some_and(|it| it.parse::<u32>().is_ok());
    let vendors = accept.strip_prefix("application/vnd.").and_then(|it| it.strip_suffix("+json"));
    matches!(accept, "application/json" | "*/*") || vendors.is_some_and(|it| it.split('.').skip(1).all(is_version))
}

fn is_same_media_type(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|it| it.split(';').next().unwrap_or_default().trim());
    one.eq_ignore_ascii_case(other)
}

impl<'a> Operation<'a> {
    /// `None` if it is in another file.
    pub fn of(route: &'a Route, document: Schema<'a>) -> Option<Self> {
        let item = follow(document.root, document.node.get("paths")?.get(&route.path)?)?;
        let own = follow(document.root, item.get(&route.method.as_str().to_lowercase())?)?;
        Some(Self { route, own: document.at(own), item })
    }

    pub fn title(self) -> String {
        format!("{} {}", self.route.method, self.route.path)
    }

    pub fn text(self, key: &str) -> Option<Cow<'a, str>> {
        self.own.node.get(key)?.as_str()
    }

    pub fn is_deprecated(self) -> bool {
        says(self.own.node, "deprecated")
    }

    /// Its own last, since they replace those of its path. `None` for one that is in another file.
    fn parameter_nodes(self) -> impl Iterator<Item = Option<Node<'a>>> {
        let lists = [self.item, self.own.node].into_iter().filter_map(|holder| holder.get("parameters"));
        lists.flat_map(Node::items).map(move |it| follow(self.own.root, it))
    }

    /// Those that are in the `path`, the `query` or a `header`.
    pub fn parameters(self, place: &'static str) -> Rc<Object<'a>> {
        self.own.reader.parameters.get_or((self.own.address(), place), || self.read_parameters(place).into())
    }

    fn read_parameters(self, place: &str) -> Object<'a> {
        let mut all = Object::empty();
        let is_here = |it: &Node| it.get("in").is_some_and(|it| it.as_text() == place);
        let schemes =
            self.own.root.node().at_pointer("/components/securitySchemes").into_iter().flat_map(Node::children);
        for parameter in schemes.map(Some).chain(self.parameter_nodes()) {
            let Some(parameter) = parameter else {
                all.others = Others::Some(Type::Any);
                continue;
            };
            let Some(name) = parameter.get("name").and_then(Node::as_str).filter(|_| is_here(&parameter)) else {
                continue;
            };
            let r#type: Type = parameter.get("schema").map(|it| self.own.at(it).into()).unwrap_or_default();
            let is_deep = parameter.get("style").is_some_and(|it| it.as_text() == "deepObject");
            // An object's fields are parameters of their own.
            let is_spread =
                !is_deep && r#type.shapes().is_some_and(|all| all.iter().any(|it| it.as_object().is_some()));
            if is_spread {
                all.others = Others::Some(Type::Any);
            }
            all.required.retain(|it| *it != name);
            all.required.extend((says(parameter, "required") && !is_spread).then(|| name.clone()));
            all.fields.insert(name, Field { r#type, description: parameter.get("description").and_then(Node::as_str) });
        }
        all
    }

    /// `Some(true)` if the document says that the parameter may hold slashes, and `Some(false)` if it only seems to.
    pub fn spans(self, name: &str) -> Option<bool> {
        let own = self.parameter_nodes().flatten().find(|it| it.get("name").is_some_and(|it| it.as_text() == name));
        let marks = ["x-multi-segment", "allowReserved", "x-ms-skip-url-encoding"];
        let is_marked = name.contains(['+', '*', '=']) || own.is_some_and(|it| marks.iter().any(|mark| says(it, mark)));
        let seems = || {
            // As in Google's `/v1/{topic}:publish`.
            let first = self.route.path.strip_prefix("/v").filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
            let is_a_resource =
                first.and_then(|it| it.split('/').nth(1)).is_some_and(|it| it.starts_with(&format!("{{{name}}}")));
            let about = own.and_then(|it| it.get("description")?.as_str()).unwrap_or_default();
            NAMES_WITH_SLASHES.iter().any(|it| name.to_lowercase().ends_with(it))
                || about.contains("}/")
                || is_a_resource
        };
        (is_marked || seems()).then_some(is_marked)
    }

    fn request_body(self) -> Option<Option<Node<'a>>> {
        self.own.node.get("requestBody").map(|it| follow(self.own.root, it))
    }

    pub fn needs_body(self) -> bool {
        self.request_body().flatten().is_some_and(|it| says(it, "required"))
    }

    /// `media_type` is the call's own `Content-Type`.
    pub fn body(self, encoding: Encoding, media_type: Option<&str>) -> Body<'a> {
        let Some(body) = self.request_body() else { return Body::Unlisted };
        let all = Vec::from_iter(body.and_then(|it| it.get("content")).into_iter().flat_map(Node::fields));
        let of = |is_wanted: &dyn Fn(&str) -> bool| {
            Vec::from_iter(all.iter().filter(|(name, _)| is_wanted(name)).map(|it| it.1))
        };
        let named = of(&|name| media_type.is_some_and(|it| is_same_media_type(it, name)));
        let ours = [named, of(&|name| is_in(encoding, name)), of(&|name| name.contains('*'))];
        let takes_only = |other: &Encoding| !all.is_empty() && all.iter().all(|(name, _)| is_in(*other, name));
        match (ours.into_iter().find(|it| !it.is_empty()), Encoding::all().find(takes_only)) {
            // Kubernetes describes each kind of patch as an object, though this one is a list.
            _ if media_type.is_some_and(|it| it.contains("json-patch")) => Body::Taken(Type::Any),
            _ if encoding == Encoding::Text => Body::Taken(Type::Any),
            (Some(ours), _) => Body::Taken(Type::union(ours.into_iter().map(|it| self.schema_of(it)))),
            (None, Some(other)) => Body::Encoded(other),
            (None, None) => Body::Taken(Type::Any),
        }
    }

    fn schema_of(self, media: Node<'a>) -> Type<'a> {
        media.get("schema").map(|it| self.own.at(it).into()).unwrap_or_default()
    }

    /// The body of a 2xx, and whether there may be none. `accept` is the step's own. With `errors` it is that of any
    /// answer, and those that the document leaves out have such fields.
    pub fn answer(self, accept: Option<&str>, errors: Option<Others<'a>>) -> (Type<'a>, bool) {
        match (accept.filter(|it| !is_plain_json(it)), errors) {
            (None, None) => self.own.reader.answers.get_or(self.own.address(), || self.read_answer(None, None)),
            (accept, errors) => self.read_answer(accept, errors),
        }
    }

    fn read_answer(self, accept: Option<&str>, errors: Option<Others<'a>>) -> (Type<'a>, bool) {
        let all = Vec::from_iter(self.own.node.get("responses").into_iter().flat_map(Node::fields));
        let usual = if all.iter().any(|(status, _)| status.starts_with('2')) { "2" } else { "default" };
        let (mut types, mut may_be_empty) = (Vec::new(), false);
        for (status, response) in &all {
            let is_success = status.starts_with(usual);
            let content = follow(self.own.root, *response).and_then(|it| it.get("content"));
            let content = Vec::from_iter(content.into_iter().flat_map(Node::fields));
            let is_wanted = |name: &str| match accept.filter(|_| is_success) {
                Some(accept) => is_same_media_type(accept, name) && is_in(Encoding::Json, name),
                None => is_in(Encoding::Json, name) || name == "*/*",
            };
            let own =
                Vec::from_iter(content.iter().filter(|(name, _)| is_wanted(name)).map(|(_, it)| self.schema_of(*it)));
            match &**status {
                "204" | "205" if own.is_empty() => may_be_empty = true,
                _ if is_success && own.is_empty() => return (Type::Any, true),
                _ if is_success => types.extend(own),
                // An error that is described as anything would hide what is known of the rest.
                _ if errors.is_some() => types.extend(own.into_iter().filter(|it| it.shapes().is_some())),
                _ => {}
            }
        }
        if self.route.method == Method::Head || types.is_empty() {
            return (Type::Any, true);
        }
        types.extend(errors.map(|others| Type::object(Object { others, ..Object::default() }, Origin::Document)));
        types.extend(may_be_empty.then(|| Type::new(Kind::Null, Origin::Document)));
        (Type::union(types), may_be_empty)
    }
}

fn says(holder: Node, key: &str) -> bool {
    holder.get(key).and_then(Node::as_bool) == Some(true)
}
