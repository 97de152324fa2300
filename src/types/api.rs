//! A connection with its document, for the requests that a test has really made.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::address::Address;
use super::document::Document;
use super::lookup::operation_of;
use super::request::Request;
use super::schema::{Reader, Schema};
use super::select::Listing;
use super::shape::{Origin, Type};
use crate::base::Json;
use crate::model::{Connection, Encoding, Method};

/// By the connection's name.
pub type Apis = BTreeMap<String, Api>;

#[derive(Clone)]
pub struct Api {
    pub(super) connection: Arc<Connection>,
    pub(super) document: Arc<Document>,
}

pub struct Sent<'a> {
    pub method: Method,
    pub url: &'a url::Url,
    pub headers: &'a BTreeMap<String, String>,
    pub body: Option<&'a Json>,
    pub encoding: Encoding,
}

impl Api {
    pub(super) fn root<'a>(&'a self, reader: &'a Reader<'a>) -> Schema<'a> {
        Schema { reader, root: &self.document.json, node: self.document.json.node() }
    }

    pub(super) fn base(&self) -> Address<'_> {
        Address::of(&self.connection.url, |_| Type::Any)
    }

    /// What would be an error, if the request were spelled out in a step.
    pub fn errors_in(&self, sent: &Sent) -> Vec<String> {
        let reader = Reader::default();
        let (base, Address { path, query, .. }) = (self.base(), Address::of_text(sent.url.as_str()));
        let common = base.query.shapes().unwrap_or_default();
        let mut own = query.shapes().and_then(|all| all.first()?.as_object().cloned()).unwrap_or_default();
        own.fields.retain(|name, _| !Listing::of(&common).lists(name));
        let request = Request {
            method: sent.method,
            base: base.path.len().min(path.len()),
            is_base_hidden: base.is_start_hidden,
            path,
            queries: vec![(None, base.query), (Some("url"), Type::object(own, Origin::Written))],
            headers: sent.headers.iter().map(|(name, value)| (&**name, Some(&**value))).collect(),
            body: sent.body.map(|body| Type::Json(body.node())),
            is_body_written: true,
            encoding: sent.encoding,
            has_credentials: self.connection.auth.is_some(),
        };
        let misfits = match operation_of(&request, self.document.routes(), self.root(&reader)) {
            Ok(None) => Vec::new(),
            Ok(Some((operation, found))) => request.misfits(operation, &found).into_iter().map(|(_, it)| it).collect(),
            Err(misfit) => vec![misfit],
        };
        misfits.into_iter().filter(|it| it.problem.is_error).map(|it| it.problem.message).collect()
    }
}
