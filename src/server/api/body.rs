//! Reads a request's body, within the limits on size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, EXPECT};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::room::{FREE_BYTES, Room, Share};
use crate::base::{Error, ErrorKind, Result};
use crate::calls::{UnpackError, unpack};
use crate::model::Limits;

/// How long the rest of a refused body is still taken and thrown away.
const LINGER: Duration = Duration::from_secs(2);
/// While others wait for room, a sender is judged this often, and must be fast enough to finish in so many such spells.
const SPELL: Duration = Duration::from_millis(200);
const SPELLS_TO_FINISH: usize = 50;

#[derive(Clone, Copy)]
pub struct Bounds {
    pub bytes: usize,
    /// The name of the limit that `bytes` comes from.
    pub setting: &'static str,
    pub has_token: bool,
    timeout: crate::base::Duration,
}

pub struct Received {
    pub bytes: Bytes,
    /// To be kept until the request is answered, since its value is in memory until then.
    _share: Option<Share>,
}

/// Most clients read no answer until they have sent all, and would see a broken connection instead of the refusal.
fn discard(headers: &HeaderMap, mut body: Body) {
    if !body.is_end_stream() && !headers.contains_key(EXPECT) {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

/// Passes on a verdict that was reached without the body.
pub fn unless_refused<T>(verdict: Result<T>, headers: &HeaderMap, body: Body) -> Result<(T, Body)> {
    match verdict {
        Ok(admitted) => Ok((admitted, body)),
        Err(error) => {
            discard(headers, body);
            Err(error)
        }
    }
}

impl Bounds {
    /// For an ordinary body from anyone.
    pub fn of(limits: &Limits) -> Self {
        Self {
            bytes: limits.body_bytes(),
            setting: "max_body_bytes",
            has_token: false,
            timeout: limits.request_timeout,
        }
    }

    pub fn up_to(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    pub async fn read(self, headers: &HeaderMap, mut body: Body) -> Result<Received> {
        let too_slow = |_| {
            Error::new(
                ErrorKind::TooSlow,
                format!("the body did not arrive within {} (limits.request_timeout)", self.timeout),
            )
        };
        let received = timeout(self.timeout.into(), self.receive(&mut body)).await.map_err(too_slow)?;
        let ((mut bytes, mut share), _) = unless_refused(received, headers, body)?;
        if headers.contains_key(CONTENT_ENCODING) {
            drop(share);
            share = Room::for_body(self.bytes, self.has_token).take(self.bytes).await;
            let headers = headers.clone();
            bytes = match super::blocking(move || Ok(unpack(&headers, &mut bytes, self.bytes).map(|()| bytes))).await? {
                Err(UnpackError::TooLarge) => return Err(self.too_large()),
                unpacked => {
                    unpacked.map_err(|problem| Error::invalid(format!("the body cannot be read, since {problem}")))?
                }
            };
        }
        Ok(Received { bytes: bytes.into(), _share: share })
    }

    async fn receive(self, body: &mut Body) -> Result<(Vec<u8>, Option<Share>)> {
        let (mut bytes, mut share, length) = (Vec::new(), None::<Share>, body.size_hint().exact());
        let mut spell = (Instant::now(), 0);
        loop {
            let least = bytes.len().saturating_add(body.size_hint().lower().try_into().unwrap_or(usize::MAX));
            if least > self.bytes {
                return Err(self.too_large());
            }
            if share.is_none() && least > FREE_BYTES {
                let most = if length.is_some() { least } else { self.bytes };
                share = Room::for_body(most, self.has_token).take(most).await;
                bytes.reserve_exact(least - bytes.len());
                spell = (Instant::now(), bytes.len());
            }
            let frame = match &share {
                Some(share) if Instant::now() >= spell.0 + SPELL => {
                    if bytes.len() - spell.1 < share.bytes() / SPELLS_TO_FINISH && share.is_wanted() {
                        return Err(Error::unavailable("the body arrives too slowly while others wait; send it again"));
                    }
                    spell = (Instant::now(), bytes.len());
                    continue;
                }
                Some(_) => match timeout_at(spell.0 + SPELL, body.frame()).await {
                    Ok(frame) => frame,
                    Err(_) => continue,
                },
                None => body.frame().await,
            };
            let Some(frame) = frame else { return Ok((bytes, share)) };
            let frame = frame.map_err(|error| Error::invalid(format!("the body broke off: {error}")))?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
    }

    fn too_large(self) -> Error {
        Error::new(
            ErrorKind::TooLarge,
            format!("the body is larger than {} bytes (limits.{})", self.bytes, self.setting),
        )
    }
}
