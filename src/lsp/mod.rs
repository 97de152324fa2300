//! `hookwright lsp`: a language server for the tree as an editor has it, saved or not. It needs no store.

mod cursor;
mod expression;
#[cfg(test)]
mod fuzz;
mod names;
mod repair;
mod replies;
mod text;
mod workspace;

use std::path::PathBuf;

use gen_lsp_types as lsp;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::base::{Error, Result};
use crate::model::Limits;
use workspace::Workspace;

/// What the editor may pass as `initializationOptions`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    /// The tree's folder, from the workspace's.
    root: PathBuf,
    /// As `--path`.
    paths: Vec<String>,
}

struct Server {
    connection: Connection,
    workspace: Workspace,
}

pub fn serve(limits: &Limits) -> Result<()> {
    let (connection, threads) = Connection::stdio();
    let (id, params) = connection.initialize_start().map_err(broken)?;
    let workspace = match workspace_of(&params, limits) {
        Ok(workspace) => workspace,
        Err(error) => {
            let refusal = Response::new_err(id, ErrorCode::InvalidParams as i32, error.message.clone());
            // The editor is told why before it finds the server gone.
            drop(connection.sender.send(refusal.into()));
            drop(connection);
            drop(threads.join());
            return Err(error);
        }
    };
    let info = json!({"name": "hookwright", "version": env!("CARGO_PKG_VERSION")});
    connection.initialize_finish(id, json!({"capabilities": capabilities(), "serverInfo": info})).map_err(broken)?;
    let mut server = Server { connection, workspace };
    if params["capabilities"]["workspace"]["didChangeWatchedFiles"]["dynamicRegistration"] == true {
        server.watch_files()?;
    }
    server.run()?;
    drop(server);
    threads.join().map_err(broken)
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the editor's connection has broken: {cause}"))
}

fn capabilities() -> Value {
    json!({
        "textDocumentSync": {"openClose": true, "change": lsp::TextDocumentSyncKind::Full, "save": true},
        "completionProvider": {"triggerCharacters": [".", "/", "{", "'"]},
        "hoverProvider": true,
        "definitionProvider": true,
    })
}

fn workspace_of(params: &Value, limits: &Limits) -> Result<Workspace> {
    // Lua cannot tell an empty mapping from an empty list.
    let options =
        Some(&params["initializationOptions"]).filter(|it| it.is_object()).map(Options::deserialize).transpose();
    let options =
        options.map_err(|error| Error::invalid(format!("initializationOptions: {error}")))?.unwrap_or_default();
    let named = params["workspaceFolders"][0]["uri"].as_str().or(params["rootUri"].as_str());
    let folder = named.and_then(|uri| url::Url::parse(uri).ok()?.to_file_path().ok()).unwrap_or_default();
    let root = folder.join(".").join(options.root);
    let root = std::path::absolute(&root).map_err(Error::io("find", &root))?;
    Ok(Workspace::new(root, &options.paths, limits))
}

impl Server {
    fn send(&self, message: impl Into<Message>) -> Result<()> {
        self.connection.sender.send(message.into()).map_err(broken)
    }

    /// So that a checkout or a new document shows without an edit.
    fn watch_files(&self) -> Result<()> {
        let watchers = ["**/*.{yaml,yml,json,proto}", "**/.hookwrightignore"].map(|it| json!({"globPattern": it}));
        let method = "workspace/didChangeWatchedFiles";
        let params =
            json!({"registrations": [{"id": "files", "method": method, "registerOptions": {"watchers": watchers}}]});
        self.send(Request::new(0.into(), "client/registerCapability".into(), params))
    }

    fn run(&mut self) -> Result<()> {
        loop {
            // Edits that have queued up are checked as one.
            if self.connection.receiver.is_empty() {
                self.publish()?;
            }
            match self.connection.receiver.recv().map_err(|_| broken("it was closed without a shutdown"))? {
                Message::Request(request) if self.connection.handle_shutdown(&request).map_err(broken)? => {
                    return Ok(());
                }
                Message::Request(request) => {
                    self.publish()?;
                    self.send(self.answer(request))?;
                }
                Message::Notification(Notification { method, params }) => {
                    if let Err(problem) = self.take(&method, params) {
                        let params =
                            json!({"type": lsp::MessageType::Error, "message": format!("{method}: {problem}")});
                        self.send(Notification::new("window/logMessage".into(), params))?;
                    }
                }
                Message::Response(_) => {}
            }
        }
    }

    fn publish(&mut self) -> Result<()> {
        let (findings, problems) = self.workspace.refresh();
        for params in findings {
            self.send(Notification::new("textDocument/publishDiagnostics".into(), params))?;
        }
        problems.into_iter().try_for_each(|message| {
            let params = lsp::ShowMessageParams { kind: lsp::MessageType::Warning, message };
            self.send(Notification::new("window/showMessage".into(), params))
        })
    }

    fn take(&mut self, method: &str, params: Value) -> serde_json::Result<()> {
        fn read<T: DeserializeOwned>(params: Value) -> serde_json::Result<T> {
            serde_json::from_value(params)
        }
        match method {
            "textDocument/didOpen" => {
                let lsp::DidOpenTextDocumentParams { text_document: it } = read(params)?;
                self.workspace.edit(it.uri, it.version, it.text);
            }
            "textDocument/didChange" => {
                let lsp::DidChangeTextDocumentParams { text_document: it, mut content_changes } = read(params)?;
                let Some(lsp::TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument(whole)) =
                    content_changes.pop()
                else {
                    return Err(serde::de::Error::custom("this server takes whole documents"));
                };
                self.workspace.edit(it.text_document_identifier.uri, it.version, whole.text);
            }
            "textDocument/didClose" => {
                let lsp::DidCloseTextDocumentParams { text_document } = read(params)?;
                self.workspace.close(&text_document.uri);
            }
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => self.workspace.touch(),
            _ => {}
        }
        Ok(())
    }

    fn answer(&self, Request { id, method, params }: Request) -> Response {
        let reply = match &*method {
            "textDocument/completion" => replies::completion,
            "textDocument/hover" => replies::hover,
            "textDocument/definition" => replies::definition,
            _ => return Response::new_err(id, ErrorCode::MethodNotFound as i32, format!("{method} is unsupported")),
        };
        match serde_json::from_value(params) {
            Ok(place) => Response::new_ok(id, reply(&self.workspace, &place)),
            Err(error) => Response::new_err(id, ErrorCode::InvalidParams as i32, error.to_string()),
        }
    }
}
