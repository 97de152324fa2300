//! How a request waits for a rate limit, and tells when it has left.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};

use super::Unread;
use crate::model::{ErrorType, Failure};

/// It is dropped once its request has left, or never will.
pub type Ticket = Box<dyn Send + Sync>;

/// Keeps requests under a rate limit. A redirect is one more.
pub trait Pacer: Send {
    /// Waits until another may leave.
    fn admit(&mut self) -> impl Future<Output = Result<Option<Ticket>, Unwanted>> + Send;
}

/// Its step has stopped while it waited.
pub struct Unwanted;

impl From<Unwanted> for Unread {
    fn from(_: Unwanted) -> Self {
        Self::Failed(Failure::new(ErrorType::Network, "its step stopped while a request waited for the rate limit"))
    }
}

/// No limit.
impl Pacer for () {
    async fn admit(&mut self) -> Result<Option<Ticket>, Unwanted> {
        Ok(None)
    }
}

/// The client drops a body when it has written it, which is after any wait for a connection.
pub(super) fn body_with(bytes: Bytes, ticket: Option<Ticket>) -> reqwest::Body {
    let Some(ticket) = ticket else { return bytes.into() };
    reqwest::Body::wrap(Full::new(bytes).map_err(move |never| {
        let _carried = &ticket;
        never
    }))
}
