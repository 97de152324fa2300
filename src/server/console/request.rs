//! From a request to a page or an action: who asks, with which fields, and what becomes of an error.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, StatusCode};

use super::actions::Done;
use super::layout::{self, Page};
use super::{Console, HOME, session};
use crate::base::{Error, ErrorKind, Result};
use crate::model::{Permission, WorkflowName};
use crate::ops::{Caller, Paging, Service};
use crate::server::api::{Bounds, blocking};

/// Someone who is signed in.
pub struct Viewer {
    pub service: Arc<Service>,
    pub caller: Caller,
    /// Goes into every form, and shows that the form came from one of this session's pages.
    pub form_key: String,
}

impl Viewer {
    pub fn may(&self, permission: &Permission) -> bool {
        self.caller.actor.holds(permission)
    }

    pub fn may_read(&self, workflow: &WorkflowName) -> bool {
        self.may(&Permission::workflow(workflow, "read"))
    }

    pub fn may_read_some_runs(&self) -> bool {
        self.caller.actor.holds_some(&Permission::read_all_runs())
    }

    /// Refuses a page without making a record, which would be one for every link followed and every update.
    pub fn needs(&self, permission: &Permission) -> Result<()> {
        if self.may(permission) {
            return Ok(());
        }
        let subject = &self.caller.actor.subject;
        Err(Error::new(ErrorKind::Forbidden, format!("this page needs {permission}, which {subject} does not hold")))
    }
}

/// The parameters of the path, with those of the form for a post and otherwise of the query.
pub struct Fields(HashMap<String, String>);

impl Fields {
    pub async fn read(service: &Service, request: Request) -> Result<(Parts, Self)> {
        let (mut parts, body) = request.into_parts();
        let encoded = match parts.method {
            Method::POST => Bounds::of(&service.settings.limits).read(&parts.headers, body).await?.bytes.to_vec(),
            _ => parts.uri.query().unwrap_or_default().into(),
        };
        let path = RawPathParams::from_request_parts(&mut parts, &()).await;
        let path = path.map_err(|refusal| Error::invalid(refusal.body_text()))?;
        let path = path.iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        let fields = form_urlencoded::parse(&encoded).into_owned().chain(path).collect();
        Ok((parts, Self(fields)))
    }

    /// Empty if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.trim())
    }

    pub fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.text(name).parse().map_err(|error| Error::invalid(format!("the parameter {name} is unfit: {error}")))
    }

    /// A form sends a field that was left blank, so that counts as missing.
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        (!self.text(name).is_empty()).then(|| self.required(name)).transpose()
    }

    /// Those that have this prefix and are not blank, without it.
    pub fn under(&self, prefix: &str) -> BTreeMap<String, String> {
        let given = self.0.iter().filter(|(_, value)| !value.trim().is_empty());
        given.filter_map(|(name, value)| Some((name.strip_prefix(prefix)?.into(), value.trim().into()))).collect()
    }

    pub fn paging(&self) -> Result<Paging> {
        Ok(Paging { limit: None, cursor: self.optional("cursor")? })
    }

    /// The console's page that the field names. Anything else, such as another site, gives the overview.
    pub fn destination(&self, name: &str) -> &str {
        let address = self.text(name);
        let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic()) && !address.contains("/../");
        if address.starts_with("/ui/") && is_plain { address } else { HOME }
    }
}

/// A path with those of the parameters that have a value.
pub fn address(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// Answers on a thread that may block. An error becomes a page.
pub async fn answer(
    console: Console,
    request: Request,
    respond: impl FnOnce(&Console, &Parts, &Fields) -> Result<Response> + Send + 'static,
) -> Response {
    let answered = async {
        let (parts, fields) = Fields::read(&console.service, request).await?;
        if parts.method == Method::POST {
            session::check_origin(&console.service, &parts.headers)?;
        }
        blocking(move || respond(&console, &parts, &fields)).await
    };
    answered.await.unwrap_or_else(|error| layout::failure(None, error, HOME))
}

async fn signed_in(
    console: Console,
    request: Request,
    respond: impl FnOnce(&Viewer, &Fields) -> Result<Response> + Send + 'static,
) -> Response {
    let answered = answer(console, request, |console, parts, fields| {
        let is_post = parts.method == Method::POST;
        let back = if is_post { fields.destination("back") } else { HOME };
        let Some(viewer) = session::viewer(&console.service, &parts.headers)? else {
            let here = parts.uri.path_and_query().map_or(HOME, |here| here.as_str());
            return Ok(session::ask_to_sign_in(&parts.headers, if is_post { back } else { here }));
        };
        let checked = if is_post { session::check_form(&viewer, fields) } else { Ok(()) };
        let response = checked.and_then(|()| respond(&viewer, fields));
        Ok(response.unwrap_or_else(|error| layout::failure(Some(&viewer), error, back)))
    });
    answered.await
}

pub fn page(render: fn(&Viewer, &Fields) -> Result<Page>) -> MethodRouter<Console> {
    get(move |State(console), request| {
        signed_in(console, request, move |viewer, fields| {
            let notice = fields.text("done").parse().ok().map(Done::notice);
            Ok(layout::respond(StatusCode::OK, Some(viewer), render(viewer, fields)?, notice))
        })
    })
}

/// Plain text, since a browser's own view of JSON rounds long numbers.
pub fn document(read: fn(&Viewer, &Fields) -> Result<String>) -> MethodRouter<Console> {
    get(move |State(console), request| {
        signed_in(console, request, move |viewer, fields| {
            Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], read(viewer, fields)?).into_response())
        })
    })
}

/// `act` returns the path of the page that shows its result.
pub fn action(act: fn(&Viewer, &Fields) -> Result<(Done, String)>) -> MethodRouter<Console> {
    post(move |State(console), request| {
        signed_in(console, request, move |viewer, fields| {
            let (done, path) = act(viewer, fields)?;
            Ok(Redirect::to(&address(&path, &[("done", done.as_str())])).into_response())
        })
    })
}
