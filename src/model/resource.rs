//! Any resource, known by its kind and name, and compared by the hash of its normal form.

use std::fmt;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use sha2::{Digest, Sha256};

use super::sops::EncryptedSecret;
use super::{
    BUILT_IN_ROLES, Call, Connection, HANDLERS, Handler, Hook, Name, Principal, Role, Source, Step, Tree, Workflow,
    WorkflowForm, WorkflowName,
};
use crate::base::words;
use crate::lang::SecretRef;

words! {
    #[schemars(rename = "ResourceKind")]
    Kind {
        Role = "role",
        Principal = "principal",
        Secret = "secret",
        Source = "source",
        Connection = "connection",
        Workflow = "workflow",
        Handler = "handler",
        Hook = "hook",
        Tree = "tree",
    }
}

impl Kind {
    /// The top-level key that declares resources of this kind.
    pub fn section(self) -> String {
        format!("{self}s")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub kind: Kind,
    /// `namespace/name` for a workflow.
    pub name: Arc<str>,
}

impl Key {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }

    /// The workflow or handler that runs under this name.
    pub fn runnable(workflow: &WorkflowName) -> Self {
        match workflow.parts() {
            (HANDLERS, name) => Self::new(Kind::Handler, name),
            _ => Self::new(Kind::Workflow, workflow),
        }
    }

    /// The name that a workflow or handler runs under.
    pub fn workflow_name(&self) -> Option<WorkflowName> {
        match self.kind {
            Kind::Workflow => self.name.parse().ok(),
            Kind::Handler => format!("{HANDLERS}/{}", self.name).parse().ok(),
            _ => None,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Resource {
    Role(Role),
    Principal(Principal),
    Secret(EncryptedSecret),
    Source(Box<Source>),
    Connection(Arc<Connection>),
    Workflow(Box<WorkflowForm>),
    Handler(Box<Handler>),
    Hook(Hook),
    Tree(Box<Tree>),
}

#[derive(Debug)]
pub struct Definition {
    pub resource: Resource,
    /// The normal form, as stored.
    pub json: String,
    pub hash: String,
    /// Most of those that a plan reads from the store are only compared by their hashes.
    workflow: OnceLock<Option<Arc<Workflow>>>,
}

impl Definition {
    pub fn new(resource: Resource) -> Arc<Self> {
        let json = serde_json::to_string(&resource).expect("resources have string keys only");
        Self::with_json(resource, json)
    }

    /// For a workflow that has been lowered already.
    pub fn lowered(form: WorkflowForm, workflow: Option<Workflow>) -> Arc<Self> {
        let definition = Self::new(Resource::Workflow(form.into()));
        definition.workflow.get_or_init(|| workflow.map(Arc::new));
        definition
    }

    /// Reads back what [`Definition::json`] held.
    pub fn from_json(kind: Kind, json: &str) -> serde_json::Result<Arc<Self>> {
        let resource = match kind {
            Kind::Role => Resource::Role(serde_json::from_str(json)?),
            Kind::Principal => Resource::Principal(serde_json::from_str(json)?),
            Kind::Secret => Resource::Secret(serde_json::from_str(json)?),
            Kind::Source => Resource::Source(serde_json::from_str(json)?),
            Kind::Connection => Resource::Connection(serde_json::from_str(json)?),
            Kind::Workflow => Resource::Workflow(serde_json::from_str(json)?),
            Kind::Handler => Resource::Handler(serde_json::from_str(json)?),
            Kind::Hook => Resource::Hook(serde_json::from_str(json)?),
            Kind::Tree => Resource::Tree(serde_json::from_str(json)?),
        };
        Ok(Self::with_json(resource, json.into()))
    }

    fn with_json(resource: Resource, json: String) -> Arc<Self> {
        Arc::new(Self { hash: hex::encode(Sha256::digest(&json)), json, workflow: OnceLock::new(), resource })
    }

    /// Set for a workflow and a handler.
    pub fn workflow(&self) -> Option<&Arc<Workflow>> {
        let lower = || match &self.resource {
            Resource::Workflow(workflow) => workflow.lower(),
            Resource::Handler(handler) => handler.to_workflow().lower(),
            _ => None,
        };
        self.workflow.get_or_init(|| lower().map(Arc::new)).as_ref()
    }

    pub fn hook(&self) -> Option<&Hook> {
        if let Resource::Hook(hook) = &self.resource { Some(hook) } else { None }
    }

    pub fn principal(&self) -> Option<&Principal> {
        if let Resource::Principal(principal) = &self.resource { Some(principal) } else { None }
    }

    pub fn role(&self) -> Option<&Role> {
        if let Resource::Role(role) = &self.resource { Some(role) } else { None }
    }

    pub fn source(&self) -> Option<&Source> {
        if let Resource::Source(source) = &self.resource { Some(source) } else { None }
    }

    pub fn connection(&self) -> Option<&Arc<Connection>> {
        if let Resource::Connection(connection) = &self.resource { Some(connection) } else { None }
    }

    pub fn secret(&self) -> Option<&EncryptedSecret> {
        if let Resource::Secret(secret) = &self.resource { Some(secret) } else { None }
    }

    pub fn tree(&self) -> Option<&Tree> {
        if let Resource::Tree(tree) = &self.resource { Some(tree) } else { None }
    }

    /// The resources that it does not work without, other than secrets.
    pub fn references(&self) -> impl Iterator<Item = Key> {
        let hook = self.hook().filter(|hook| hook.enabled);
        let workflows = self.children().chain(hook.map(|hook| &hook.workflow)).map(Key::runnable);
        let principals = hook.map(|hook| &hook.principal).into_iter().chain(self.tree().map(|tree| &tree.principal));
        let roles = self.principal().into_iter().flat_map(|principal| &principal.roles);
        let roles = roles.filter(|role| BUILT_IN_ROLES.iter().all(|(built_in, _)| **built_in != ***role));
        let named = (self.sources().map(|name| (Kind::Source, name)))
            .chain(self.connections().map(|name| (Kind::Connection, name)))
            .chain(principals.map(|name| (Kind::Principal, name)))
            .chain(roles.map(|name| (Kind::Role, name)));
        workflows.chain(named.map(|(kind, name)| Key::new(kind, name)))
    }

    /// The sources whose events start, wake or cancel its runs.
    pub fn sources(&self) -> impl Iterator<Item = &Name> {
        let workflow = self.workflow().into_iter();
        workflow.flat_map(|it| it.source.iter().chain(it.event_rules().map(|(_, rule)| &rule.source)))
    }

    /// The connections that its own calls name.
    pub fn connections(&self) -> impl Iterator<Item = &Name> {
        self.calls().filter_map(|call| call.connection.as_ref())
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps().flat_map(Step::calls)
    }

    /// All its steps, at any depth.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.workflow().into_iter().flat_map(|workflow| workflow.all_steps())
    }

    /// The workflows that its `workflow` steps name.
    pub fn children(&self) -> impl Iterator<Item = &WorkflowName> {
        self.steps().filter_map(Step::child)
    }

    /// The secrets that it refers to itself.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        let texts = self.calls().flat_map(Call::texts).chain(self.source().and_then(|source| source.secret.as_ref()));
        let texts = texts.chain(self.connection().into_iter().flat_map(|it| it.texts()));
        texts.chain(self.tree().into_iter().flat_map(Tree::texts).map(|(_, text)| text)).flat_map(|text| text.secrets())
    }

    pub fn to_yaml(&self) -> serde_yaml::Value {
        to_yaml(self.to_value())
    }

    /// Whether [`Self::to_yaml`] has each number as one. It has the others as text.
    pub fn has_exact_yaml(&self) -> bool {
        has_exact_yaml(&self.to_value())
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

/// `None` if the YAML writer would spell it otherwise, as it would `1.10`, or round it.
fn as_yaml(number: &Number) -> Option<serde_yaml::Number> {
    number.as_str().parse().ok().filter(|it: &serde_yaml::Number| it.to_string() == number.as_str())
}

fn has_exact_yaml(value: &Value) -> bool {
    match value {
        Value::Number(number) => as_yaml(number).is_some(),
        Value::Array(items) => items.iter().all(has_exact_yaml),
        Value::Object(fields) => fields.values().all(has_exact_yaml),
        _ => true,
    }
}

/// Going through serde would write each exact number as a private mapping.
fn to_yaml(value: Value) -> serde_yaml::Value {
    match value {
        Value::Null => serde_yaml::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => as_yaml(&number).map_or_else(|| number.to_string().into(), serde_yaml::Value::Number),
        Value::String(text) => text.into(),
        Value::Array(items) => items.into_iter().map(to_yaml).collect(),
        Value::Object(fields) => {
            serde_yaml::Value::Mapping(fields.into_iter().map(|(key, value)| (key.into(), to_yaml(value))).collect())
        }
    }
}
