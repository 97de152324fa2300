//! What the page after an action says of it.
//!
//! It travels in a cookie that the session signs, so any replica can show it, it is shown once, and no link can make it up.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::Viewer;
use super::headers::{SetCookie, cookie, set_cookie};
use super::parts::{self, Tone};
use crate::base::{Duration, Error, Id, shortened};

const COOKIE_NAME: &str = "hookwright_notice";
const LIFETIME: Duration = Duration::seconds(60);
/// In letters. A cookie holds 4 KiB.
const LONGEST: usize = 450;

#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    tone: Tone,
    text: String,
    run: Option<Id>,
}

fn signature(viewer: &Viewer, path: &str, body: &str) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(viewer.form_key.as_bytes()).expect("a key can have any length");
    mac.chain_update(path).chain_update(" ").chain_update(body)
}

impl Notice {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into(), run: None }
    }

    pub fn done(text: impl Into<String>) -> Self {
        Self::new(Tone::Good, text)
    }

    pub fn of_failure(error: &Error) -> Self {
        Self::new(Tone::Bad, format!("Nothing was done: {}.", error.message))
    }

    pub fn about_run(self, run: Option<Id>) -> Self {
        Self { run, ..self }
    }

    /// For the page at this address, and no other.
    pub fn cookie(&self, viewer: &Viewer, headers: &HeaderMap, address: &str) -> SetCookie {
        let short = Self { text: shortened(&self.text, LONGEST), ..self.clone() };
        let body = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&short).expect("it is plain data"));
        let path = address.split('?').next().unwrap_or_default();
        let proof = hex::encode(signature(viewer, path, &body).finalize().into_bytes());
        set_cookie(headers, COOKIE_NAME, &format!("{body}.{proof}"), LIFETIME)
    }

    /// With the header that has the browser forget it.
    pub fn take(viewer: &Viewer, headers: &HeaderMap, path: &str) -> Option<(Self, SetCookie)> {
        let (body, proof) = cookie(headers, COOKIE_NAME)?.split_once('.')?;
        signature(viewer, path, body).verify_slice(&hex::decode(proof).ok()?).ok()?;
        let notice = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(body).ok()?).ok()?;
        Some((notice, set_cookie(headers, COOKIE_NAME, "", Duration::ZERO)))
    }

    /// It takes the focus, so that it is read out and the next key goes on from there.
    pub fn render(&self) -> Markup {
        html! {
            p.callout.(self.tone.class()) #notice role=(if self.tone == Tone::Bad { "alert" } else { "status" }) tabindex="-1" autofocus {
                (parts::prose(&self.text))
                @if let Some(run) = self.run { " " a href=(parts::run_path(run)) { "Open run " (run) } }
            }
        }
    }
}
