//! Fetches a bearer token: by OAuth 2.0's client credentials grant (RFC 6749 and RFC 7523), or for a GitHub App.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use serde_json::json;
use url::Url;

use super::prepared::header_value;
use super::{Allowance, HttpResponse, Network, Prepared, PrivateKey, Response};
use crate::base::{Duration, Json, Time, shortened};
use crate::engine::Redactor;
use crate::lang::Budget;
use crate::model::{ClientAuth, Failure, Method};

const LARGEST_ANSWER: usize = 64 * 1024;
const DEEPEST_ANSWER: usize = 16;
const LONGEST_REASON: usize = 300;
/// That of a token whose server names none.
const USUAL_LIFETIME: Duration = Duration::seconds(300);
/// GitHub takes at most ten minutes, by its own clock.
const ASSERTION_SECONDS: i64 = 300;
const CLOCK_DRIFT_SECONDS: i64 = 60;

#[derive(PartialEq)]
pub enum TokenSource {
    Oauth2 { url: Url, client_id: String, client: Client, scopes: Vec<String>, audience: Option<String> },
    GithubApp { url: Url, app_id: String, pem: String },
}

/// How an OAuth client proves itself.
#[derive(PartialEq)]
pub enum Client {
    Secret(String, ClientAuth),
    Key { pem: String, id: Option<String> },
}

pub struct Token {
    pub value: String,
    pub lifetime: Duration,
}

struct TokenRequest<'a> {
    url: &'a Url,
    authorization: Option<String>,
    form: Vec<(&'static str, String)>,
    /// The secret or the assertion that it holds.
    proof: String,
}

impl TokenSource {
    /// A failure has the type of its cause, but no status, which a `catch` would take for the service's.
    pub async fn fetch(&self, name: &str, network: &Network, timeout: Duration, now: Time) -> Result<Token, Failure> {
        let fetch = async {
            let request = self.request(now).map_err(Failure::data)?;
            let prepared = request.prepare(timeout).map_err(Failure::data)?;
            match network.send(prepared, &mut Allowance::new(LARGEST_ANSWER).portion(), &mut ()).await {
                Response::Http(response) => self.read(&response, &request.proof, timeout, now),
                Response::None(unread) => Err(unread.failure(timeout)),
                Response::Message(_) => Err(Failure::data("the answer is not HTTP")),
            }
        };
        let describe = |it: Failure| format!("cannot get a token for the connection {name}: {}", it.message);
        fetch.await.map_err(|failure| Failure::new(failure.r#type, describe(failure)))
    }

    fn request(&self, now: Time) -> Result<TokenRequest<'_>, &'static str> {
        let (now, expiry) = (now.seconds(), now.seconds() + ASSERTION_SECONDS);
        let (url, client_id, client, scopes, audience) = match self {
            Self::Oauth2 { url, client_id, client, scopes, audience } => (url, client_id, client, scopes, audience),
            Self::GithubApp { url, app_id, pem } => {
                // Older servers take an App's id only as a number.
                let issuer = app_id.parse::<u64>().map_or_else(|_| json!(app_id), |id| json!(id));
                let claims = json!({"iss": issuer, "iat": now - CLOCK_DRIFT_SECONDS, "exp": expiry});
                let proof = PrivateKey::from_pem(pem, None)?.sign(&claims)?;
                return Ok(TokenRequest {
                    url,
                    authorization: Some(format!("Bearer {proof}")),
                    form: Vec::new(),
                    proof,
                });
            }
        };
        let (mut form, mut authorization) = (vec![("grant_type", "client_credentials".into())], None);
        form.extend((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
        form.extend(audience.clone().map(|audience| ("audience", audience)));
        let proof = match client {
            Client::Secret(secret, ClientAuth::Basic) => {
                let pair =
                    [client_id, secret].map(|it| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes())));
                authorization = Some(format!("Basic {}", BASE64_STANDARD.encode(pair.join(":"))));
                secret.clone()
            }
            Client::Secret(secret, ClientAuth::Body) => {
                form.extend([("client_id", client_id.clone()), ("client_secret", secret.clone())]);
                secret.clone()
            }
            Client::Key { pem, id } => {
                let unique = format!("{:032x}", rand::random::<u128>());
                let claims = json!({"iss": client_id, "sub": client_id, "aud": url.as_str(), "jti": unique, "iat": now, "exp": expiry});
                let assertion = PrivateKey::from_pem(pem, id.clone())?.sign(&claims)?;
                form.extend([
                    ("client_id", client_id.clone()),
                    ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into()),
                    ("client_assertion", assertion.clone()),
                ]);
                assertion
            }
        };
        Ok(TokenRequest { url, authorization, form, proof })
    }

    /// Of an answer's body, errors quote only the fields that say what is wrong.
    fn read(&self, response: &HttpResponse, proof: &str, timeout: Duration, now: Time) -> Result<Token, Failure> {
        let (status, body) = (response.status, response.read(timeout, DEEPEST_ANSWER, &Budget::unlimited()));
        let body = if status.is_success() { body? } else { body.unwrap_or_default() }.unwrap_or_else(Json::null);
        let text = |key| body.node().get(key).filter(|it| !it.is_null()).map(|it| it.as_text().into_owned());
        let (field, lifetime) = match self {
            Self::Oauth2 { .. } => {
                let seconds = text("expires_in").and_then(|seconds| seconds.parse::<f64>().ok());
                ("access_token", seconds.map(|seconds| Duration::seconds(seconds as u64)))
            }
            Self::GithubApp { .. } => ("token", text("expires_at").and_then(|at| Some(at.parse::<Time>().ok()? - now))),
        };
        let is_usable = |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        if let Some(value) = text(field).filter(|token| status.is_success() && is_usable(token)) {
            return Ok(Token { value, lifetime: lifetime.filter(|it| *it > Duration::ZERO).unwrap_or(USUAL_LIFETIME) });
        }
        let reasons = ["error", "error_description", "message", "errorSummary"].into_iter().filter_map(text);
        let reason = String::from_iter(reasons.map(|reason| format!(": {reason}")));
        let reason = shortened(&Redactor::new([proof]).text(&reason), LONGEST_REASON);
        Err(match status.is_success() {
            true => Failure::data(format!("the answer has no usable {field}{reason}")),
            false => Failure::status(status.as_u16(), format!("HTTP {status}{reason}")),
        })
    }
}

impl TokenRequest<'_> {
    fn prepare(&self, timeout: Duration) -> Result<Prepared, String> {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.form).finish();
        let usual = [(ACCEPT, HeaderValue::from_static("application/json")), (CONTENT_LENGTH, body.len().into())];
        let mut headers = HeaderMap::from_iter(usual);
        if !body.is_empty() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        }
        if let Some(authorization) = self.authorization.clone() {
            headers.insert(AUTHORIZATION, header_value("Authorization", authorization)?);
        }
        Ok(Prepared {
            method: Method::Post,
            url: self.url.clone(),
            base: None,
            rpc: None,
            headers,
            body: body.into(),
            json: None,
            timeout,
            max_answer_bytes: LARGEST_ANSWER,
            needs_answer: true,
            reads_refusals: true,
            redirects_left: None,
            derived: None,
            record: None,
        })
    }
}
