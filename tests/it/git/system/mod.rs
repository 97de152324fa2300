//! The tests that need `git http-backend`, `sshd` and `gpg`.

pub mod http;
mod manual;
mod openpgp;
pub mod ssh;
