//! What a gRPC call's template spells out, against its request message. A payload may have fields to spare, but a
//! field that someone wrote for this call was meant to arrive.

use super::diagnostic::Report;
use super::locate;
use super::yaml::Field;
use crate::base::unknown;
use crate::lang::Member;
use crate::model::proto::Fault;
use crate::model::{Call, Protocol};

/// `template` is the step's `input`.
pub(super) fn check_input(call: &Call, template: Option<&Field>, report: &mut Report) {
    let Protocol::Grpc(Some(method)) = &call.protocol else { return };
    let (Some(template), Some(input), Ok(rpc)) = (template, &call.input, method.rpc()) else { return };
    rpc.check(&input.outline(), &mut |misfit| {
        let message = match (&misfit.fault, misfit.path.last()) {
            (Fault::Number(problem), _) => format!("{} does not fit the request: {problem}", misfit.place()),
            (Fault::UnknownField(message), Some(Member::Key(key))) if !key.contains("{{") && !key.contains("${") => {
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
        report.error(locate::at_way(template, &misfit.path, true, report.source), message);
    });
}
