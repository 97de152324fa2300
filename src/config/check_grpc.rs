//! What a gRPC call's template spells out, against its request message. A payload may have fields to spare, but a
//! field that someone wrote for this call was meant to arrive.

use super::diagnostic::{Position, Report};
use super::yaml::Node;
use crate::base::unknown;
use crate::model::proto::{Fault, Segment};
use crate::model::{Call, Protocol};

/// `template` is the node of the step's `input`.
pub(super) fn check_input(call: &Call, template: Option<&Node>, report: &mut Report) {
    let Protocol::Grpc(Some(method)) = &call.protocol else { return };
    let (Some(template), Some(input), Ok(rpc)) = (template, &call.input, method.rpc()) else { return };
    rpc.check(&input.outline(), &mut |misfit| {
        let message = match (&misfit.fault, misfit.path.last()) {
            (Fault::Number(problem), _) => format!("{} does not fit the request: {problem}", misfit.place()),
            (Fault::UnknownField(message), Some(Segment::Key(key))) if !key.contains("{{") && !key.contains("${") => {
                let is_camel_case = key.contains(char::is_uppercase);
                let fields: Vec<_> = message.fields().collect();
                let names = fields.iter().map(|field| if is_camel_case { field.json_name() } else { field.name() });
                match &names.collect::<Vec<_>>()[..] {
                    [] => format!("{} has no fields; remove {key:?}", message.full_name()),
                    names => format!("{}: {}", message.full_name(), unknown("field", key, names)),
                }
            }
            (Fault::UnknownField(_), _) => return,
        };
        report.error(place_of(template, &misfit.path), message);
    });
}

/// As near as the YAML leads, since a template may also be one string of JSON.
fn place_of(node: &Node, path: &[Segment]) -> Position {
    let Some((first, rest)) = path.split_first() else { return node.at };
    let place = match first {
        Segment::Index(index) => node.items().get(*index).map(|item| place_of(item, rest)),
        Segment::Key(key) => {
            let field = node.fields().iter().find(|field| field.key == *key);
            field.map(|field| if rest.is_empty() { field.at } else { place_of(&field.value, rest) })
        }
    };
    place.unwrap_or(node.at)
}
