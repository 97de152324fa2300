//! The one integration test binary. Its tests run the built program against real files, repositories and sockets.

mod authoring;
mod authority;
mod commands;
mod connections;
mod console;
mod engine;
mod events;
mod git;
mod layout;
mod manual;
mod people;
mod replicas;
mod services;
mod support;
mod survival;
mod teams;
mod types;
mod upgrade;
