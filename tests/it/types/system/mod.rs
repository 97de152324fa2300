//! Other people's documents, which CI takes from npm, and a real editor.

mod documents;
mod neovim;
mod samples;
