//! One attempt at a call, in three parts: a pure [`prepare`], a transport, and a pure [`judge`] of the whole response.
//!
//! The daemon's transport is [`Network`]. Offline tests replace only that.

mod address;
mod allowance;
mod attempt;
mod encode;
mod grpc;
mod judge;
mod links;
mod network;
mod prepare;
mod response;
mod terms;
mod transport;
mod unpack;

pub use allowance::{Allowance, Portion};
pub use attempt::Attempt;
pub use judge::judge;
pub use network::{Network, causes};
pub use prepare::{Prepared, prepare};
pub use response::{HttpResponse, Response, Unread};
pub use unpack::{UnpackError, unpack};
