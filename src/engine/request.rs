//! A call, with its placeholders filled and its secrets still only named.

use serde::{Deserialize, Serialize};

use super::scope::RunScope;
use super::scrub::Barred;
use crate::base::Id;
use crate::lang::{Filled, FilledUrl, Root, Scope, Text};
use crate::model::{CallSpec, Failure};

/// Servers refuse far less, and a payload should not make a call that cannot be stored.
const MAX_HEADER_BYTES: usize = 64 * 1024;

/// The parts of a request that depend on the run. The rest is in its definition. Part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub url: FilledUrl,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, Filled)>,
    /// JSON text, which is empty for no body. `None` stands for the run's payload, which need not be stored twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Filled>,
}

pub struct NewCall {
    pub id: Id,
    /// The position of its branch or item.
    pub item: u32,
    /// Whether it has to wait for another item to finish.
    pub held: bool,
    pub request: Request,
}

impl Request {
    pub(super) fn fill(
        spec: CallSpec,
        scope: &RunScope,
        barred: Option<&Barred>,
        limit: usize,
    ) -> Result<Self, Failure> {
        let fill = || {
            if let Some(barred) = barred
                && barred.is_in(&*scope.root(&Root::Current)?)
            {
                return Err(
                    "this would send a sensitive value to a host that did not give it; write input, with what \
                    that host is to get"
                        .into(),
                );
            }
            let mut headers = Vec::new();
            for (name, text) in spec.headers {
                check_placeholders(name, text, scope)?;
                let value = text.fill(scope, limit)?;
                if value.text.len() > MAX_HEADER_BYTES {
                    return Err(format!("the header {name} would be longer than {MAX_HEADER_BYTES} bytes"));
                }
                if value.text.contains(|c: char| c.is_ascii_control() && c != '\t') {
                    return Err(format!("the header {name} would hold a line break or another control character"));
                }
                headers.push((name.clone(), value));
            }
            let body = match (spec.input, scope.item) {
                _ if !spec.has_body() => Some(Filled::default()),
                (Some(template), _) => Some(template.fill(scope, limit)?),
                (None, item) => item.map(|(_, item)| item.to_string().into()),
            };
            Ok(Self { url: spec.url.fill(scope)?, headers, body })
        };
        fill().map_err(Failure::data)
    }

    /// About how many bytes it takes to store.
    pub(super) fn size(&self) -> usize {
        self.url.size()
            + self.headers.iter().map(|(_, value)| value).chain(&self.body).map(|it| it.text.len()).sum::<usize>()
    }
}

/// Every run that lacks a value would send the same header, and a backend takes calls with one key for one call.
fn check_placeholders(name: &str, text: &Text, scope: &RunScope) -> Result<(), String> {
    text.paths().try_for_each(|path| match path.present(scope)? {
        None => Err(format!("the header {name} needs {path}, which is missing")),
        Some(value) if *value == "" && name.to_ascii_lowercase().ends_with("idempotency-key") => {
            Err(format!("the header {name} needs {path}, which is empty"))
        }
        Some(_) => Ok(()),
    })
}
