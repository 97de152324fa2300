//! Connections: where a service is, and how to talk to it.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Headers, Retry, one_or_many, one_or_many_schema};
use crate::base::{Duration, is_default, string_form, words};
use crate::lang::{Condition, Text, UrlTemplate};

/// By these a server, or a proxy before it, can be made to hand a request to another site or path.
const ROUTING_HEADERS: [&str; 5] = ["host", "forwarded", "x-forwarded-host", "x-original-url", "x-rewrite-url"];

/// Where a service is, and how to talk to it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    /// The base address. No call leaves it, whatever the data, a redirect or a next page says. It may hold secrets.
    pub url: UrlTemplate,
    /// The service's OpenAPI document, which its calls are checked against: a path in the config tree, to a `.json` or
    /// an `.openapi.yaml` file.
    // It bears only on checking, so it is not stored.
    #[serde(default, skip_serializing)]
    #[schemars(!default)]
    pub openapi: Option<String>,
    /// The credentials that are added to each attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    /// Headers for each call. A step may replace those that hold no secret.
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    pub headers: Headers,
    /// The `retry` of the calls that have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// The `timeout` of the calls that have none, and of a request for a token. Default: 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// The `succeed_if` of the HTTP calls that have none: a condition on `response`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeed_if: Option<Condition>,
    /// The most requests in any second, minute or hour, over all runs and replicas: `5/s`, `100/m` or `1000/h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    /// The most calls at once, over all runs and replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_concurrency: Option<u32>,
    /// A private certificate authority, and a client certificate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tls: Tls,
}

words! {
    AuthType {
        /// `Authorization: Bearer` and the `token`.
        Bearer = "bearer",
        /// HTTP Basic authentication.
        Basic = "basic",
        /// A token from OAuth 2.0's client credentials grant.
        Oauth2 = "oauth2",
        /// The token of one installation of a GitHub App.
        GithubApp = "github_app",
        /// The run's own OpenID Connect token, as a bearer.
        Identity = "identity",
    }
}

impl AuthType {
    pub fn fields(self) -> Vec<&'static str> {
        let optional: &[&str] = match self {
            Self::Basic => &["password"],
            Self::Oauth2 => &["scopes", "audience", "client_secret", "client_auth", "private_key", "key_id"],
            Self::Bearer | Self::GithubApp | Self::Identity => &[],
        };
        [&["type"], self.required_fields(), optional].concat()
    }

    pub fn required_fields(self) -> &'static [&'static str] {
        match self {
            Self::Bearer => &["token"],
            Self::Basic => &["username"],
            Self::Oauth2 => &["token_url", "client_id"],
            Self::GithubApp => &["app_id", "installation_id", "private_key"],
            Self::Identity => &["audience"],
        }
    }
}

words! {
    #[derive(Default)]
    ClientAuth {
        /// In the `Authorization` header.
        #[default]
        Basic = "basic",
        /// As fields of the form.
        Body = "body",
    }
}

/// How a connection's calls prove who makes them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Auth {
    /// The kind of credentials.
    pub r#type: AuthType,
    /// The bearer token, as `${NAME}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Text>,
    /// The user's name, which may be a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<Text>,
    /// The password, as `${NAME}`. Default: an empty one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<Text>,
    /// The address that gives tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_url: Option<UrlTemplate>,
    /// The OAuth client's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<Text>,
    /// The scopes to ask for.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "one_or_many_schema")]
    pub scopes: Vec<String>,
    /// Whom the token is for: the `aud` of an identity token, or the `audience` to ask an OAuth server for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// The OAuth client's secret, as `${NAME}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<Text>,
    /// How the client's id and secret are sent. Default: `basic`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub client_auth: ClientAuth,
    /// A key in PEM, as `${NAME}`: a GitHub App's, or one that signs an OAuth client's assertion in place of a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<Text>,
    /// The `kid` by which the OAuth server knows that key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    /// The GitHub App's id, or its client id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<Text>,
    /// The id of the App's installation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installation_id: Option<Text>,
}

/// What a connection trusts, and what it shows of itself. Each field is PEM text, or a secret that holds some.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    /// Certificate authorities to trust, beside the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<Text>,
    /// The client's certificate, followed by any intermediate ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Text>,
    /// That certificate's private key, as `${NAME}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
}

impl Auth {
    /// The fields that may hold a secret, by name.
    pub fn texts(&self) -> impl Iterator<Item = (&'static str, &Text)> {
        let fields = [
            ("token", self.token.as_ref()),
            ("username", self.username.as_ref()),
            ("password", self.password.as_ref()),
            ("token_url", self.token_url.as_ref().map(UrlTemplate::text)),
            ("client_id", self.client_id.as_ref()),
            ("client_secret", self.client_secret.as_ref()),
            ("private_key", self.private_key.as_ref()),
            ("app_id", self.app_id.as_ref()),
            ("installation_id", self.installation_id.as_ref()),
        ];
        fields.into_iter().filter_map(|(name, text)| Some((name, text?)))
    }
}

impl Tls {
    pub fn texts(&self) -> impl Iterator<Item = (&'static str, &Text)> {
        let fields = [("ca", &self.ca), ("certificate", &self.certificate), ("key", &self.key)];
        fields.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?)))
    }
}

impl Connection {
    /// Every string that may hold a secret.
    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        let named = self.auth.iter().flat_map(Auth::texts).chain(self.tls.texts()).map(|(_, text)| text);
        self.headers.values().chain([self.url.text()]).chain(named)
    }

    /// That of its identity tokens, if it sends those.
    pub fn identity_audience(&self) -> Option<&str> {
        self.auth.as_ref().filter(|auth| auth.r#type == AuthType::Identity)?.audience.as_deref()
    }

    /// Whether its calls must each be let through in the store.
    pub fn is_paced(&self) -> bool {
        self.rate_limit.is_some() || self.max_concurrency.is_some()
    }

    /// Why a step cannot set this header, if it cannot.
    pub fn reserves(&self, header: &str) -> Option<&'static str> {
        let is = |name: &str| name.eq_ignore_ascii_case(header);
        if ROUTING_HEADERS.into_iter().any(is) {
            Some("it could take the call elsewhere")
        } else if self.auth.is_some() && is("authorization") {
            Some("auth sets it")
        } else {
            let holds_a_secret = self.headers.iter().any(|(name, text)| is(name) && text.secrets().next().is_some());
            holds_a_secret.then_some("it holds a secret")
        }
    }

    /// Whether another party could get its requests than gets those of `other`.
    pub fn leads_elsewhere_than(&self, other: &Self) -> bool {
        let routing = |it: &Self| {
            let routes = |name: &String| ROUTING_HEADERS.contains(&&*name.to_ascii_lowercase());
            Vec::from_iter(it.headers.clone().into_iter().filter(|(name, _)| routes(name)))
        };
        self.url != other.url || self.tls.ca != other.tls.ca || routing(self) != routing(other)
    }

    /// Whether the two differ in nothing but when, and how often, their calls are made.
    pub fn differs_only_in_pace_from(&self, other: &Self) -> bool {
        let Self {
            url,
            auth,
            headers,
            succeed_if,
            tls,
            retry: _,
            timeout: _,
            rate_limit: _,
            max_concurrency: _,
            openapi: _,
        } = self;
        (url, auth, headers, succeed_if, tls)
            == (&other.url, &other.auth, &other.headers, &other.succeed_if, &other.tls)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    pub count: u32,
    pub window: Duration,
}

const WINDOWS: [(&str, Duration); 3] =
    [("s", Duration::seconds(1)), ("m", Duration::seconds(60)), ("h", Duration::seconds(3600))];

impl FromStr for RateLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |(count, unit): (&str, &str)| {
            let (_, window) = WINDOWS.into_iter().find(|(name, _)| *name == unit.trim())?;
            Some(Self { count: count.trim().parse().ok().filter(|count| *count > 0)?, window })
        };
        let hint = "write a whole number from 1 up for each second, minute or hour, as in 5/s, 100/m or 1000/h";
        text.split_once('/').and_then(read).ok_or_else(|| format!("{text:?} is not a rate; {hint}"))
    }
}

impl fmt::Display for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = WINDOWS.into_iter().find(|(_, window)| *window == self.window).map_or("", |(unit, _)| unit);
        write!(f, "{}/{unit}", self.count)
    }
}

string_form!(RateLimit, {
    "type": "string",
    "pattern": "^ *0*[1-9][0-9]* */ *[smh] *$|\\$\\{",
    "patternErrorMessage": "A rate is written as in 5/s, 100/m or 1000/h.",
});
