//! One attempt at a call, in three parts: a pure [`prepare`], a transport, and a pure [`judge`] of the whole response.
//!
//! The daemon's transport is [`Network`]. Offline tests replace only that.

mod access;
mod address;
mod allowance;
mod attempt;
mod encode;
#[cfg(test)]
mod fuzz;
mod grpc;
mod judge;
mod jwt;
mod links;
mod network;
mod pacer;
mod prepare;
mod prepared;
mod record;
mod recorded;
mod response;
mod terms;
mod token;
mod transport;
mod unpack;

pub use access::{Access, Grant};
pub use allowance::{Allowance, Portion};
pub use attempt::Attempt;
pub use judge::judge;
pub use jwt::PrivateKey;
pub use network::{Network, causes};
pub use pacer::{Pacer, Ticket, Unwanted};
pub use prepare::{prepare, prepare_offline};
pub use prepared::Prepared;
pub use recorded::RecordedRequest;
pub use response::{Exchange, HttpResponse, Response, Unread};
pub use token::{Token, TokenSource};
pub use unpack::{UnpackError, unpack};
