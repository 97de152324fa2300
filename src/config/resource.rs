//! One entry of a section to a resource, with the checks that need nothing else from the tree.

use std::sync::Arc;

use super::check_call::check_call;
use super::check_events::check_subscription;
use super::check_expr::pinpoint;
use super::check_fields::check_field_table;
use super::check_step::load_proto;
use super::check_uses::{self, Names};
use super::decode::decode;
use super::diagnostic::{Position, Report};
use super::nesting::Nesting;
use super::yaml::{Field, Node, Shape};
use super::{Surroundings, check_connection, check_declared_tree, check_source, check_workflow, outline};
use crate::model::key::Unsupported;
use crate::model::{
    BUILT_IN_ROLES, Definition, Handler, Hook, Key, Kind, Name, OWNER, Principal, Resource, StepType, TreeName,
    WorkflowName, drop_defaults,
};

pub(super) struct Declared {
    pub key: Key,
    pub at: Position,
    /// `None` if it could not be decoded. Its name still counts, so that references to it draw no second error.
    pub definition: Option<Arc<Definition>>,
    /// If not, its definition lacks the parts that had errors.
    pub is_whole: bool,
    /// The resources that it names, and where.
    pub uses: Vec<(Key, Position)>,
    /// The headers that its calls set, each with that call's connection.
    pub headers: Vec<(Key, Field)>,
    /// Kept for hooks, principals and trees, which have more checks against the whole tree.
    pub node: Option<Node>,
}

impl Declared {
    /// One that names no other.
    pub fn plain(key: Key, at: Position, definition: Arc<Definition>) -> Self {
        Self {
            key,
            at,
            definition: Some(definition),
            is_whole: true,
            uses: Vec::new(),
            headers: Vec::new(),
            node: None,
        }
    }
}

pub(super) fn declare(
    kind: Kind,
    Field { key: name, at, value: mut node }: Field,
    namespace: &Name,
    surroundings: &Surroundings,
    report: &mut Report,
) -> Option<Declared> {
    let name: Name = name.parse().map_err(|problem: String| report.error(at, problem)).ok()?;
    if let Some(problem) = reserved(kind, &name) {
        report.error(at, problem);
        return None;
    }
    let (errors_before, documents) = (report.found.errors.len(), &*surroundings.documents);
    surroundings.vars.forbid_misplaced_secrets(&node, report);
    pinpoint(&mut node, &[], report);
    outline::visit_mut(&mut node, &mut |node| qualify_reference(node, namespace));
    if node.text().is_none() {
        // A missing field is reported at the resource's name.
        node.at = at;
    }
    let (mut uses, mut headers) = (uses(kind, &node), Vec::new());
    for (connection, call) in calls_through_connections(kind, &node) {
        let set = call.fields_of("headers");
        headers.extend(set.iter().map(|header| (connection.clone(), header.clone())));
        uses.push((connection, call.place_of("connection")));
    }
    let definition = match kind {
        Kind::Role => define(decode(&mut node, report), Resource::Role),
        Kind::Principal => define(principal(&mut node, report), Resource::Principal),
        Kind::Secret => define(decode(&mut node, report), Resource::Secret),
        Kind::Source => define(check_source::load(&mut node, documents, report).map(Box::new), Resource::Source),
        Kind::Connection => {
            define(check_connection::load(&mut node, documents, report).map(Arc::new), Resource::Connection)
        }
        Kind::Workflow => check_workflow::load(&mut node, surroundings, report),
        Kind::Handler => define(handler(&mut node, surroundings, report).map(Box::new), Resource::Handler),
        Kind::Hook => define(hook(&mut node, report), Resource::Hook),
        Kind::Tree => define(check_declared_tree::load(&mut node, report).map(Box::new), Resource::Tree),
    };
    if kind == Kind::Hook && definition.is_some() {
        // The tree has finer checks for a hook that could be read.
        uses.clear();
    }
    let key = if kind == Kind::Workflow {
        Key::runnable(&WorkflowName::new(namespace, &name))
    } else {
        Key::new(kind, &name)
    };
    let node = matches!(kind, Kind::Hook | Kind::Principal | Kind::Tree).then_some(node);
    let is_whole = report.found.errors.len() == errors_before && !report.is_full();
    Some(Declared { key, at, definition, is_whole, uses, headers, node })
}

fn define<T>(loaded: Option<T>, resource: fn(T) -> Resource) -> Option<Arc<Definition>> {
    loaded.map(resource).map(Definition::new)
}

pub fn reserved(kind: Kind, name: &str) -> Option<String> {
    let is_reserved = match kind {
        Kind::Hook => name == "deliveries",
        Kind::Principal => name == OWNER,
        Kind::Tree => *name == *TreeName::ROOT,
        Kind::Role => BUILT_IN_ROLES.iter().any(|(role, _)| *role == name),
        _ => false,
    };
    is_reserved.then(|| format!("the {kind} name {name} is reserved; choose another"))
}

/// Gives a `workflow:` without a namespace that of its document.
fn qualify_reference(node: &mut Node, namespace: &Name) {
    if let Some(reference) = node.get_mut("workflow").filter(|reference| !reference.is_null())
        && let Shape::Scalar { text, .. } = &mut reference.shape
        && !text.contains('/')
    {
        *text = format!("{namespace}/{text}");
    }
}

fn uses(kind: Kind, node: &Node) -> Vec<(Key, Position)> {
    let named = |kind, node: &Node| Some((Key::new(kind, &node.text()?.parse::<Name>().ok()?), node.at));
    let child = |step: &Node| {
        let reference = step.get("workflow")?;
        Some((Key::runnable(&reference.text()?.parse().ok()?), reference.at))
    };
    match kind {
        Kind::Workflow | Kind::Handler => {
            let steps = outline::all_steps(node);
            let awaiting = steps.iter().copied().filter(|step| step.get("type").and_then(Node::text) == Some("await"));
            let listeners = [node].into_iter().chain(node.items_of("cancel_on")).chain(awaiting);
            let sources = listeners.filter_map(|listener| named(Kind::Source, listener.get("source")?));
            steps.iter().copied().filter_map(child).chain(sources).collect()
        }
        Kind::Principal => node.items_of("roles").iter().filter_map(|role| named(Kind::Role, role)).collect(),
        Kind::Tree => {
            let principal = node.get("principal").filter(|it| it.text() != Some(OWNER));
            principal.and_then(|it| named(Kind::Principal, it)).into_iter().collect()
        }
        Kind::Hook if node.get("enabled").is_none() => {
            let principal = node.get("principal").filter(|it| it.text() != Some(OWNER));
            child(node).into_iter().chain(principal.and_then(|it| named(Kind::Principal, it))).collect()
        }
        _ => Vec::new(),
    }
}

/// The handler, or the steps and branches, that name a connection.
fn calls_through_connections(kind: Kind, node: &Node) -> impl Iterator<Item = (Key, &Node)> {
    let steps = match kind {
        Kind::Workflow => outline::all_steps(node),
        Kind::Handler => vec![node],
        _ => Vec::new(),
    };
    let calls = steps.into_iter().flat_map(|step| step.items_of("branches").iter().chain([step]));
    calls.filter_map(|call| {
        Some((Key::new(Kind::Connection, &call.get("connection")?.text()?.parse::<Name>().ok()?), call))
    })
}

fn principal(node: &mut Node, report: &mut Report) -> Option<Principal> {
    let mut principal: Principal = decode(node, report)?;
    for (key, item) in principal.keys.iter().zip(node.items_of("keys")) {
        match key.unsupported() {
            Some(Unsupported::Key(problem)) => report.error(item.at, problem),
            Some(Unsupported::Subkey(problem)) => report.warning(item.at, problem),
            None => {}
        }
    }
    principal.keys.sort_by_cached_key(ToString::to_string);
    principal.emails = principal.emails.iter().map(|email| email.trim().to_lowercase()).collect();
    for email in node.items_of("emails").iter().filter(|email| !email.text().is_some_and(|text| text.contains('@'))) {
        report.error(email.at, "this is not an e-mail address");
    }
    for account in node.fields_of("accounts") {
        let id = account.value.text().unwrap_or_default();
        if id.trim().is_empty() || id.trim().starts_with('@') {
            report.error(
                account.value.at,
                "an account is the name or the id that the service gives, with no @ before it",
            );
        }
    }
    Some(principal)
}

fn hook(node: &mut Node, report: &mut Report) -> Option<Hook> {
    let had_selectors = !node.items_of("on").is_empty();
    let hook: Hook = decode(node, report)?;
    for (field, fault) in hook.faults().filter(|(field, _)| !(*field == "on" && had_selectors)) {
        report.error(node.place_of(field), fault);
    }
    Some(hook)
}

fn handler(node: &mut Node, surroundings: &Surroundings, report: &mut Report) -> Option<Handler> {
    let is_grpc = node.get("type").and_then(Node::text) == Some("grpc");
    let table = [("http", vec!["method", "encoding", "sign"]), ("grpc", vec!["rpc", "proto", "proto_files"])];
    let r#type = if is_grpc { StepType::Grpc } else { StepType::Http };
    check_field_table(node, "handler", r#type.as_str(), &table, &["url"], report);
    let mut handler: Handler = decode(node, report)?;
    if handler.connection.is_none() {
        drop_defaults(&mut handler.timeout, &mut handler.retry);
    }
    load_proto(&handler.rpc, &mut handler.proto, &mut handler.proto_files, node, surroundings, report);
    let workflow = handler.to_workflow();
    check_subscription(&workflow, node, report);
    let step = workflow.steps[0].lower()?;
    step.calls().for_each(|call| check_call(call, node, None, &[], report));
    check_uses::check_step(&step, node, &Names::default(), [&Nesting::default(); 2], report);
    Some(handler)
}
