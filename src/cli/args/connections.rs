//! The arguments of `connection` and `identity`.

use clap::Subcommand;

use crate::model::Name;

#[derive(Subcommand)]
pub enum ConnectionCommand {
    /// List connections, with their state, their backlog and their users
    List,
    /// Get a connection's credentials, and say what went wrong. Exits with 1 if anything did
    Check {
        /// The connection's name
        name: Name,
    },
    /// Hold a connection's calls until it is resumed, which no commit does
    Pause {
        /// The connection's name
        name: Name,
    },
    /// Let a connection's calls through again, also if its service has asked for a rest
    Resume {
        /// The connection's name
        name: Name,
    },
}

#[derive(Subcommand)]
pub enum IdentityCommand {
    /// Make a new signing key. The old one stays published until its tokens have expired
    Rotate,
}
