//! The arguments of `principal`, `token` and `secret`.

use clap::Subcommand;

use crate::base::Duration;
use crate::model::{Name, Permission};

#[derive(Subcommand)]
pub enum PrincipalCommand {
    /// List principals
    List,
    /// Ask whether a subject holds a permission. Exits with 3 if not
    Can {
        /// The principal's name
        subject: Name,
        /// Such as workflow:ops:deploy:run
        permission: Permission,
    },
    /// Put a stop on a principal, which no commit lifts
    Disable {
        /// The principal's name
        subject: Name,
    },
    /// Lift a principal's stop
    Enable {
        /// The principal's name
        subject: Name,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print only that
    Create {
        /// The principal that it acts as, or owner
        subject: Name,
        /// How long it lasts, such as 12h or 30d [default: as long as the token that makes it]
        #[arg(long, value_name = "DURATION")]
        expires: Option<Duration>,
    },
    /// List tokens
    List,
    /// Revoke a token, and those that were made with it
    Revoke {
        /// An id from `token list`, a unique prefix of it, or the token itself
        id: String,
    },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Set a secret to standard input, less one final newline
    Set {
        /// The NAME in ${NAME}
        name: Name,
    },
    /// List where each secret comes from, and which are used but not set
    List,
    /// Delete a secret
    Delete {
        /// The NAME in ${NAME}
        name: Name,
    },
}
