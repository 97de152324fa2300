//! The error that operations return. Its kind decides the HTTP status and the exit status.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    Conflict,
    TooLarge,
    TooSlow,
    /// A body is in a format that is not read.
    UnsupportedFormat,
    /// The store cannot be used just now. The same request may work later.
    Unavailable,
    /// An operation has done nothing, since its transaction has had enough. The writer runs it again.
    Postponed,
    /// A stored row makes no sense, or the program has a fault. Trying again will not help.
    Internal,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The permissions whose lack caused a `Forbidden`.
    pub missing: Vec<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), missing: Vec::new() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    /// For `map_err` on file operations: `cannot <doing> <path>: <cause>`.
    pub fn io<'a>(doing: &'a str, path: &'a std::path::Path) -> impl Fn(std::io::Error) -> Self + 'a {
        move |cause| Self::invalid(format!("cannot {doing} {}: {cause}", path.display()))
    }
}
