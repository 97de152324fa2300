//! Where in a resource the cursor is, though the line may be half typed.

use super::repair;
use crate::config::Loader;
use crate::config::diagnostic::SourceFile;
use crate::config::outline::{BODY_KEYS, usual_name};
use crate::config::yaml::{Field, Node, Shape};
use crate::lang::Member;
use crate::model::{Handler, Kind, Name};
use crate::types::{CURSOR, Place};

pub struct Cursor {
    /// The file as it has been read, with [`CURSOR`] in it.
    pub source: SourceFile,
    pub kind: Kind,
    pub namespace: Name,
    pub resource: Field,
    /// From the resource to the innermost step, if there is one.
    pub to_step: Vec<Member>,
    pub branch: Option<usize>,
    /// From there, or from the branch, to the value that it is in, or to the mapping if it is in a key.
    pub way: Vec<Member>,
    pub is_in_key: bool,
    /// The text of that value or key, on either side of it.
    pub before: String,
    pub after: String,
}

/// The way to the scalar or the key that holds it, and its text.
fn search<'n>(node: &'n Node, way: &mut Vec<Member>) -> Option<(&'n str, bool)> {
    let mut inside = |member, inner| {
        way.push(member);
        search(inner, way).or_else(|| way.pop().and(None))
    };
    match &node.shape {
        Shape::Scalar { text, .. } => text.contains(CURSOR).then_some((text, false)),
        Shape::List(items) => (0..).zip(items).find_map(|(at, item)| inside(Member::Index(at), item)),
        Shape::Map(fields) => fields.iter().find_map(|field| match field.key.contains(CURSOR) {
            true => Some((&*field.key, true)),
            false => inside(Member::Key(field.key.clone()), &field.value),
        }),
    }
}

impl Cursor {
    pub fn find(file: &SourceFile, offset: usize, loader: &Loader) -> Option<Self> {
        let (before, after) = file.text.split_at(offset);
        let (above, before) = before.split_at(before.rfind('\n').map_or(0, |at| at + 1));
        let (after, below) = after.split_at(after.find('\n').unwrap_or(after.len()));
        repair::lines(before, after).into_iter().find_map(|line| {
            let source = SourceFile::new(&file.path, [above, &line, below].concat().as_bytes());
            let documents = loader.nodes_of(&source)?;
            let (document, way, (text, is_in_key)) = documents.iter().find_map(|document| {
                let mut way = Vec::new();
                search(document, &mut way).map(|found| (document, way, found))
            })?;
            Some(Self::of(source, document, &way, text, is_in_key))
        })?
    }

    fn of(source: SourceFile, document: &Node, way: &[Member], text: &str, is_in_key: bool) -> Option<Self> {
        let [Member::Key(section), Member::Key(name), way @ ..] = way else { return None };
        let kind = Kind::all().find(|kind| kind.section() == *section)?;
        let resource = document.get(section)?.fields().iter().find(|it| it.key == *name)?.clone();
        let (mut depth, mut branch, mut rest) = (0, None, way);
        while let ([Member::Key(key), Member::Index(at), inner @ ..], Kind::Workflow) = (rest, kind) {
            match &**key {
                "branches" if branch.is_none() => branch = Some(*at as usize),
                key if BODY_KEYS.contains(&key) => (depth, branch) = (way.len() - inner.len(), None),
                _ => break,
            }
            rest = inner;
        }
        let namespace = document.get("namespace").and_then(Node::text).and_then(|it| it.parse().ok());
        let (before, after) = text.split_once(CURSOR)?;
        Some(Self {
            source,
            kind,
            namespace: namespace.unwrap_or(Name::fixed("default")),
            resource,
            to_step: way[..depth].to_vec(),
            branch,
            way: rest.to_vec(),
            is_in_key,
            before: before.into(),
            after: after.into(),
        })
    }

    fn to_holder(&self) -> impl Iterator<Item = Member> {
        let branch = self.branch.into_iter().flat_map(|at| [Member::Key("branches".into()), Member::Index(at as i64)]);
        self.to_step.iter().cloned().chain(branch)
    }

    pub fn node(&self, way: impl IntoIterator<Item = Member>) -> Option<&Node> {
        way.into_iter().try_fold(&self.resource.value, |node, member| node.at_member(&member))
    }

    /// The branch, the step or the resource that its way starts from.
    pub fn holder(&self) -> Option<&Node> {
        self.node(self.to_holder())
    }

    /// Its way, without the positions in lists.
    pub fn keys(&self) -> Vec<&str> {
        self.way.iter().filter_map(|it| if let Member::Key(key) = it { Some(usual_name(key)) } else { None }).collect()
    }

    pub fn place(&self) -> Option<Place<'_>> {
        let field = *self.keys().first()?;
        let step = match self.kind {
            Kind::Handler => (!matches!(field, "filter" | "idempotency_key")).then_some(Handler::STEP),
            _ if self.to_step.is_empty() => None,
            _ => Some(self.node(self.to_step.clone())?.get("name")?.text()?),
        };
        let rule = if let ("cancel_on", Some(Member::Index(at))) = (field, self.way.get(1)) {
            Some(*at as usize)
        } else {
            None
        };
        Some(Place { step, part: self.branch.or(rule), field })
    }

    /// The resource with this text in place of the value that it is in.
    pub fn resource_with(&self, text: &str) -> Field {
        let mut resource = self.resource.clone();
        let way = self.to_holder().chain(self.way.iter().cloned());
        if let Some(node) = way.into_iter().try_fold(&mut resource.value, |node, member| node.at_member_mut(&member)) {
            node.shape = Shape::Scalar { text: text.into(), plain: false };
        }
        resource
    }
}
