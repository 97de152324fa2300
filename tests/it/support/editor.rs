//! A client of `hookwright lsp`, which does what an editor would.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{Receiver, channel};

use lsp_server::{Message, Notification, Request};

use super::{PATIENCE, Site, Value, json, text};

/// It is killed when dropped.
pub struct Editor<'a> {
    site: &'a Site,
    child: Child,
    input: ChildStdin,
    messages: Receiver<Message>,
    sent: i32,
    /// What was last published, by path in the site.
    pub findings: BTreeMap<String, Value>,
    /// Whatever else the server has said.
    pub others: Vec<Value>,
}

impl<'a> Editor<'a> {
    /// On the site's folder `config`.
    pub fn start(site: &'a Site) -> Self {
        Self::with(site, json!({"root": "config"}))
    }

    pub fn with(site: &'a Site, options: Value) -> Self {
        let mut child = site.command(&["lsp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            while Message::read(&mut output).ok().flatten().is_some_and(|it| sender.send(it).is_ok()) {}
        });
        let mut editor = Self { site, child, input, messages, sent: 0, findings: BTreeMap::new(), others: Vec::new() };
        let capabilities = json!({"workspace": {"didChangeWatchedFiles": {"dynamicRegistration": true}}});
        let params = json!({"rootUri": editor.uri(""), "capabilities": capabilities, "initializationOptions": options});
        assert_eq!(editor.ask("initialize", params).unwrap()["capabilities"]["hoverProvider"], true);
        editor.tell("initialized", json!({}));
        editor
    }

    pub fn uri(&self, path: &str) -> String {
        url::Url::from_file_path(self.site.path(path)).unwrap().into()
    }

    pub fn path_of(&self, uri: &Value) -> String {
        let path = url::Url::parse(text(uri)).unwrap().to_file_path().unwrap();
        path.strip_prefix(self.site.path("")).unwrap().to_str().unwrap().into()
    }

    pub fn tell(&mut self, method: &str, params: Value) {
        Message::from(Notification::new(method.into(), params)).write(&mut self.input).unwrap();
    }

    /// The result, or the error's code. The server publishes what it has to before it answers.
    pub fn ask(&mut self, method: &str, params: Value) -> Result<Value, i32> {
        self.sent += 1;
        Message::from(Request::new(self.sent.into(), method.into(), params)).write(&mut self.input).unwrap();
        loop {
            match self.messages.recv_timeout(PATIENCE).expect("the server has not answered") {
                Message::Response(response) => return response.response_result.map_err(|error| error.code),
                Message::Notification(it) if it.method == "textDocument/publishDiagnostics" => {
                    self.findings.insert(self.path_of(&it.params["uri"]), it.params["diagnostics"].clone());
                }
                other => self.others.push(json!(other)),
            }
        }
    }

    /// Waits for the findings of all that it has told the server.
    pub fn settle(&mut self) {
        assert_eq!(self.ask("$/nothing", Value::Null), Err(-32601));
    }

    pub fn open(&mut self, path: &str, content: &str) {
        let document = json!({"uri": self.uri(path), "languageId": "yaml", "version": 1, "text": content});
        self.tell("textDocument/didOpen", json!({"textDocument": document}));
        self.settle();
    }

    pub fn edit(&mut self, path: &str, content: &str) {
        let document = json!({"uri": self.uri(path), "version": self.sent + 1});
        self.tell("textDocument/didChange", json!({"textDocument": document, "contentChanges": [{"text": content}]}));
        self.settle();
    }

    /// Asks for `completion`, `hover` or `definition` where the content has a `§`.
    pub fn at(&mut self, what: &str, path: &str, content: &str) -> Value {
        let before = content.split_once('§').unwrap().0;
        let (line, character) =
            (before.matches('\n').count(), before.rsplit('\n').next().unwrap().encode_utf16().count());
        self.edit(path, &content.replace('§', ""));
        let params =
            json!({"textDocument": {"uri": self.uri(path)}, "position": {"line": line, "character": character}});
        self.ask(&format!("textDocument/{what}"), params).unwrap()
    }

    /// The exit code.
    pub fn quit(mut self) -> Option<i32> {
        self.ask("shutdown", Value::Null).unwrap();
        self.tell("exit", Value::Null);
        super::wait_for("the server's end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
