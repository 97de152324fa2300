//! Faults inside a template or condition that spans many lines, each at its own place.

use super::diagnostic::Report;
use super::yaml::{Node, Shape};
use crate::lang::{Condition, Text};

/// Reports each string that does not parse, and puts in one that does, so that the rest can still be decoded.
pub(super) fn pinpoint(node: &mut Node, report: &mut Report) {
    match &mut node.shape {
        Shape::List(items) => items.iter_mut().for_each(|item| pinpoint(item, report)),
        Shape::Map(fields) => {
            for field in fields {
                let is_nested = !matches!(field.value.shape, Shape::Scalar { .. });
                match field.key.as_str() {
                    "steps" | "branches" | "choices" => pinpoint(&mut field.value, report),
                    "input" | "output" | "transform" if is_nested => {
                        check_strings(&mut field.value, |text| text.parse::<Text>().err(), report);
                    }
                    "when" | "condition" | "filter" if is_nested => {
                        check_strings(&mut field.value, |text| text.parse::<Condition>().err(), report);
                    }
                    _ => {}
                }
            }
        }
        Shape::Scalar { .. } => {}
    }
}

fn check_strings(node: &mut Node, fault: fn(&str) -> Option<String>, report: &mut Report) {
    match &mut node.shape {
        Shape::List(items) => items.iter_mut().for_each(|item| check_strings(item, fault, report)),
        Shape::Map(fields) => fields.iter_mut().for_each(|field| check_strings(&mut field.value, fault, report)),
        Shape::Scalar { text, .. } => {
            if let Some(problem) = fault(text) {
                report.error(node.at, problem);
                *text = "$".into();
            }
        }
    }
}
