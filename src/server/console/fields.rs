//! What a request says: the parameters of its path and its query, and what was typed into its form.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequestParts, RawPathParams, Request};
use http::Method;
use http::request::Parts;
use sha2::{Digest, Sha256};

use crate::base::{Error, Json, Result};
use crate::ops::{Paging, Service};
use crate::server::api::Bounds;

#[derive(Default)]
pub struct Fields {
    path: Vec<(String, String)>,
    /// Those of the form for a post, and otherwise of the query.
    given: Vec<(String, String)>,
    /// On the page that is shown again after its form has failed, that form.
    posted: Option<Box<Self>>,
    /// Whether this is the page that an action has led to.
    pub follows_action: bool,
}

impl Fields {
    pub async fn read(service: &Service, request: Request) -> Result<(Parts, Self)> {
        let (mut parts, body) = request.into_parts();
        let encoded = match parts.method {
            Method::POST => Bounds::of(&service.settings.limits).read(&parts.headers, body).await?.bytes.to_vec(),
            _ => parts.uri.query().unwrap_or_default().into(),
        };
        let path = RawPathParams::from_request_parts(&mut parts, &()).await;
        let path = path.map_err(|refusal| Error::invalid(refusal.body_text()))?;
        let path = path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok((parts, Self { path, given: form_urlencoded::parse(&encoded).into_owned().collect(), ..Self::default() }))
    }

    /// Those of the page that this form is on, which has this query.
    pub fn into_origin(self, query: &str) -> Self {
        let given = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Self { path: self.path.clone(), given, posted: Some(self.into()), follows_action: true }
    }

    /// What a field of a form that has failed is to show again. A link can fill in nothing.
    pub fn typed(&self, name: &str) -> Option<&str> {
        self.posted.as_ref().map(|form| form.text(name)).filter(|text| !text.is_empty())
    }

    /// A route's path, with these parameters in it.
    pub fn fill(&self, route: &str) -> String {
        self.path.iter().fold(route.into(), |path, (name, value)| path.replace(&format!("{{{name}}}"), value))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.given.iter().chain(&self.path).map(|(name, value)| (&**name, value.trim()))
    }

    /// Empty if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.pairs().filter(|(other, _)| *other == name).last().map_or("", |(_, value)| value)
    }

    pub fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        parse(name, self.text(name))
    }

    /// A form sends a field that was left blank, so that counts as missing.
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        (!self.text(name).is_empty()).then(|| self.required(name)).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.optional(name)?.unwrap_or(false))
    }

    /// For one that may be repeated.
    pub fn all<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>> {
        self.pairs().filter(|(other, value)| *other == name && !value.is_empty()).map(|it| parse(name, it.1)).collect()
    }

    /// For one that has spaces between its values.
    pub fn words<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>> {
        self.text(name).split_whitespace().map(|word| parse(name, word)).collect()
    }

    pub fn json(&self, name: &str, service: &Service) -> Result<Option<Json>> {
        let text = Some(self.text(name)).filter(|text| !text.is_empty());
        let parsed = text.map(|text| Json::parse(text.as_bytes(), service.settings.limits.max_depth)).transpose();
        parsed.map_err(|problem| Error::invalid(format!("the {name} is not valid JSON: {problem}")))
    }

    /// Those that have this prefix and are not blank, without it. A browser sends each line break as two characters.
    pub fn under(&self, prefix: &str) -> BTreeMap<String, String> {
        let given = self.given.iter().filter(|(_, value)| !value.trim().is_empty());
        given
            .filter_map(|(name, value)| Some((name.strip_prefix(prefix)?.into(), value.replace("\r\n", "\n"))))
            .collect()
    }

    /// The same for the same button of the same page with the same values. It serves as an idempotency key too.
    pub fn once_key(&self) -> Option<String> {
        let pairs = serde_json::to_vec(&Vec::from_iter(self.pairs())).ok()?;
        (!self.text("once").is_empty()).then(|| hex::encode(Sha256::digest(pairs)))
    }

    pub fn paging(&self) -> Result<Paging> {
        Ok(Paging { cursor: self.optional("cursor")?, ..Paging::default() })
    }

    /// The console's page that the field names, and nothing else, such as another site.
    pub fn destination(&self, name: &str) -> Option<&str> {
        let address = self.text(name);
        let is_ours = |path: &str| path == super::HOME || path.starts_with("/ui/");
        // A browser knows many spellings of `..`.
        let stays = url::Url::parse(&format!("http://console{address}")).is_ok_and(|url| is_ours(url.path()));
        (is_ours(address) && stays && address.bytes().all(|byte| byte.is_ascii_graphic())).then_some(address)
    }
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|error| Error::invalid(format!("the parameter {name} is unfit: {error}")))
}

/// A path with those of the parameters that have a value.
pub fn address(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_two_dots_leads_out_of_the_console() {
        for next in ["/ui/../api", "/ui/..", "/ui/..?a", "/ui/.%2E/api", r"/ui/..\api"] {
            let fields = Fields { given: vec![("next".into(), next.into())], ..Fields::default() };
            assert_eq!(fields.destination("next"), None, "{next}");
        }
    }
}
