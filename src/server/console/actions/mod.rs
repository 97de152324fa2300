//! What the buttons do. Each is one operation, which checks the permissions and records a refusal.

pub mod batches;
pub mod config;
pub mod events;
pub mod hooks;
pub mod runs;

use super::Fields;
use super::layout::Page;
use super::notice::Notice;

#[derive(Clone)]
pub enum Outcome {
    Go {
        to: String,
        notice: Notice,
    },
    /// For a report that is too long to be a notice.
    Show(Page),
}

impl Outcome {
    /// To the page that the form was on, with its filters.
    fn back(fields: &Fields, otherwise: &str, notice: Notice) -> Self {
        Self::Go { to: fields.destination("back").unwrap_or(otherwise).into(), notice }
    }
}
