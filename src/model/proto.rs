//! gRPC methods described by `.proto` files in the config tree, and their messages as JSON.

mod fitting;
mod numbers;

use std::collections::BTreeMap;

use bytes::BufMut;
use prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor, SerializeOptions};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use serde_json::Value;

use crate::base::Json;
pub use fitting::{Fault, Misfit};

/// The text of each file, by its path in the config tree.
pub type ProtoFiles = BTreeMap<String, String>;

/// The compiler recurses along imports, so their number must be bounded.
const MAX_FILES: usize = 200;

/// Reads `entry` and all that it imports, except Google's well-known types, which are built in.
/// An import is looked for from the tree's root, then from the entry's folder and from each folder above that.
pub fn collect(entry: &str, read: &dyn Fn(&str) -> Option<String>) -> Result<ProtoFiles, String> {
    Ok(Sources::load(entry, read)?.texts)
}

/// An entry file and its imports.
struct Sources {
    entry: String,
    texts: ProtoFiles,
    /// Imports in these are paths from the root, so that a file reached by two spellings is compiled once.
    parsed: BTreeMap<String, FileDescriptorProto>,
}

impl Sources {
    fn load(entry: &str, read: &dyn Fn(&str) -> Option<String>) -> Result<Sources, String> {
        let (entry, text) = tree_path(entry)
            .and_then(|path| read(&path).map(|text| (path, text)))
            .ok_or_else(|| format!("there is no file {entry:?} in the config tree; give its path from the root"))?;
        let folders = entry.rmatch_indices('/').map(|(at, _)| &entry[..=at]);
        let roots: Vec<&str> = std::iter::once("").chain(folders).collect();
        let mut texts = ProtoFiles::from([(entry.clone(), text)]);
        let mut parsed = BTreeMap::new();
        let mut pending = vec![entry.clone()];
        while let Some(path) = pending.pop() {
            let source = texts[&path].trim_start_matches('\u{feff}');
            let mut file = FileDescriptorProto::from(File::from_source(&path, source).map_err(located)?);
            for index in 0..file.dependency.len() {
                let import = &file.dependency[index];
                if GoogleFileResolver::new().open_file(import).is_ok() {
                    continue;
                }
                let found = roots
                    .iter()
                    .filter_map(|root| tree_path(&format!("{root}{import}")))
                    .find_map(|path| read(&path).map(|text| (path, text)));
                let Some((found, text)) = found else {
                    let place = import_place(&file, index);
                    return Err(format!(
                        "{place}: the import {import:?} is neither beside {entry} nor in a folder above it"
                    ));
                };
                if texts.insert(found.clone(), text).is_none() {
                    pending.push(found.clone());
                }
                if texts.len() > MAX_FILES {
                    return Err(format!("{entry} and its imports are more than {MAX_FILES} files; import fewer"));
                }
                file.dependency[index] = found;
            }
            parsed.insert(path, file);
        }
        Ok(Sources { entry, texts, parsed })
    }

    fn compile(self) -> Result<DescriptorPool, String> {
        let entry = self.entry.clone();
        let mut resolver = ChainFileResolver::new();
        resolver.add(self);
        resolver.add(GoogleFileResolver::new());
        Ok(protox::Compiler::with_file_resolver(resolver).open_file(entry).map_err(located)?.descriptor_pool())
    }
}

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        self.parsed.get(name).cloned().map(File::from).ok_or_else(|| protox::Error::file_not_found(name))
    }
}

/// `path` without `.` and `..`, unless it leads out of the tree.
fn tree_path(path: &str) -> Option<String> {
    if path.starts_with('/') {
        return None;
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop()?,
            name => segments.push(name),
        }
    }
    Some(segments.join("/"))
}

/// `file:line` of a file's import.
fn import_place(file: &FileDescriptorProto, index: usize) -> String {
    const DEPENDENCY_FIELD: i32 = 3;
    let mut locations = file.source_code_info.iter().flat_map(|info| &info.location);
    let import = locations.find(|location| location.path == [DEPENDENCY_FIELD, index as i32]);
    let line = import.and_then(|location| location.span.first()).map_or(1, |line| line + 1);
    format!("{}:{line}", file.name())
}

/// Only the `Debug` form of the compiler's errors has `file:line:column`.
fn located(error: protox::Error) -> String {
    // The parser reports a bad import path with the words for a bad group name.
    format!("{error:?}")
        .replace("invalid group name", "invalid import path (it must be relative, without . or ..) or group name")
}

/// A unary method, ready to be called with JSON.
#[derive(Clone, Debug)]
pub struct Rpc {
    method: MethodDescriptor,
    path: String,
}

impl Rpc {
    /// Finds `rpc`, written `package.Service/Method`, in the files that [`collect`] gave for `entry`.
    pub fn compile(entry: &str, files: &ProtoFiles, rpc: &str) -> Result<Rpc, String> {
        let pool = Sources::load(entry, &|path| files.get(path).cloned())?.compile()?;
        let mut methods = BTreeMap::new();
        for service in pool.services() {
            methods
                .extend(service.methods().map(|method| (format!("{}/{}", service.full_name(), method.name()), method)));
        }
        let name = rpc.strip_prefix('/').unwrap_or(rpc);
        let Some(method) = methods.remove(name) else {
            return Err(match methods.keys().min_by_key(|known| strsim::damerau_levenshtein(known, name)) {
                Some(nearest) => format!("{entry} has no method {rpc:?}; did you mean {nearest:?}?"),
                None => {
                    format!("{entry} has no method {rpc:?}, nor any other; name the file that declares the service")
                }
            });
        };
        if method.is_client_streaming() || method.is_server_streaming() {
            return Err(format!("{name} is a streaming method, and a step can call only a unary one"));
        }
        Ok(Rpc { method, path: format!("/{name}") })
    }

    pub fn method(&self) -> &MethodDescriptor {
        &self.method
    }

    /// The request's path, `/package.Service/Method`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Makes the request message by protobuf's JSON rules, ignoring what the message has no field for.
    pub fn encode(&self, json: &Json) -> Result<Vec<u8>, String> {
        let request = self.method.input();
        let unfit = |place: String, problem: &dyn std::fmt::Display| {
            let place = if place.is_empty() { place } else { format!(" at {place}") };
            format!("the payload does not fit {}{place}: {problem}", request.full_name())
        };
        let mut refusal = None;
        let payload = fitting::fit(&json.to_value(), request.clone(), &mut |misfit| {
            if let Fault::Number(problem) = &misfit.fault {
                refusal.get_or_insert_with(|| unfit(misfit.place(), problem));
            }
        });
        refusal.map_or(Ok(()), Err)?;
        let mut track = serde_path_to_error::Track::new();
        let tracked = serde_path_to_error::Deserializer::new(&payload, &mut track);
        match DynamicMessage::deserialize(request.clone(), tracked) {
            Ok(message) => Ok(message.encode_to_vec()),
            Err(error) => {
                let path = track.path();
                Err(unfit(if path.iter().len() == 0 { String::new() } else { path.to_string() }, &error))
            }
        }
    }

    /// Tells `found` of each field and each number in `json` that the request message cannot take.
    pub fn check(&self, json: &Value, found: &mut dyn FnMut(Misfit)) {
        fitting::fit(json, self.method.input(), found);
    }

    /// The response as JSON text. For conditions' sake, fields at their default are included, and
    /// 64-bit integers are numbers rather than strings.
    pub fn decode(&self, message: &[u8], max_bytes: usize) -> Result<String, String> {
        let response = self.method.output();
        let unfit =
            |error: &dyn std::error::Error| format!("the response is not a valid {}: {error}", response.full_name());
        let message = DynamicMessage::decode(response.clone(), message).map_err(|error| unfit(&error))?;
        let options = SerializeOptions::new().skip_default_fields(false).stringify_64_bit_integers(false);
        // Fields at their default take no room in the message, so its JSON can be far larger.
        let mut writer =
            serde_json::Serializer::with_formatter(Vec::new().limit(max_bytes).writer(), numbers::WholeNumbers);
        message.serialize_with_options(&mut writer, &options).map_err(|error| match error.is_io() {
            true => format!("the response comes to more than {max_bytes} bytes of JSON (limits.max_payload_bytes)"),
            false => unfit(&error),
        })?;
        String::from_utf8(writer.into_inner().into_inner().into_inner()).map_err(|error| unfit(&error))
    }
}

/// The method that a gRPC step calls when it names none.
pub mod qhook {
    use std::collections::BTreeMap;

    pub const PATH: &str = "/qhook.v1.EventReceiver/Deliver";

    #[derive(Clone, PartialEq, prost::Message)]
    pub struct Request {
        #[prost(string, tag = "1")]
        pub event_id: String,
        #[prost(string, tag = "2")]
        pub event_type: String,
        #[prost(string, tag = "3")]
        pub handler: String,
        #[prost(string, tag = "4")]
        pub payload: String,
        #[prost(btree_map = "string, string", tag = "5")]
        pub metadata: BTreeMap<String, String>,
        #[prost(int32, tag = "6")]
        pub attempt: i32,
    }

    #[derive(Clone, PartialEq, prost::Message)]
    pub struct Response {
        #[prost(bool, tag = "1")]
        pub success: bool,
        #[prost(string, tag = "2")]
        pub message: String,
    }
}

#[cfg(test)]
mod tests;
