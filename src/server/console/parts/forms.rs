//! Forms, their fields, and what stands in for one that the viewer may not send.

use maud::{Markup, html};

use crate::model::{Literal, Param, ParamType, Permission};
use crate::server::console::{Fields, Viewer};

/// What the names of parameters and of a gate's fields start with in a form.
pub const FIELD: &str = "field:";

/// `back` is the page that it is on, to which its action leads back.
pub fn form(viewer: &Viewer, action: &str, back: &str, content: Markup) -> Markup {
    html! {
        form.action method="post" action=(action) {
            (hidden("form_key", &viewer.form_key)) (hidden("once", &viewer.once)) (hidden("back", back))
            (content)
        }
    }
}

pub fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

/// Says why there is no button, if the viewer lacks any of these. `doing` starts the sentence.
pub fn lacking(viewer: &Viewer, doing: &str, needs: impl IntoIterator<Item = Permission>) -> Option<Markup> {
    let missing = viewer.caller.actor.lacks(&Vec::from_iter(needs));
    (!missing.is_empty()).then(|| {
        html! {
            p.quiet.lacking {
                (doing) " needs "
                @for (position, permission) in missing.iter().enumerate() { @if position > 0 { " and " } code { (permission) } }
                ", which you do not hold."
            }
        }
    })
}

/// Holds a form that stands where another has just stood, so that a click meant for that one only unfolds it.
///
/// The page that follows an action has it folded. The script folds one that comes with an update.
pub fn offer(id: &str, summary: &str, is_open: bool, form: Markup) -> Markup {
    html! { details.offer id=(id) open[is_open] { summary.button hidden[is_open] { (summary) } (form) } }
}

/// What a button asks before it acts.
pub struct Question<'a> {
    /// Another for each question of a page.
    pub id: &'a str,
    pub label: &'a str,
    pub consequence: &'a str,
    /// A field that the form sends as true.
    pub flag: Option<&'a str>,
    pub is_dangerous: bool,
}

impl<'a> Question<'a> {
    pub const fn new(label: &'a str, consequence: &'a str) -> Self {
        Self { id: "confirm", label, consequence, flag: None, is_dangerous: true }
    }
}

/// A button for what cannot be taken back. It asks first, in a popover, which needs no script.
pub fn guarded(viewer: &Viewer, action: &str, back: &str, question: Question) -> Markup {
    let Question { id, label, consequence, flag, is_dangerous } = question;
    html! {
        button.danger[is_dangerous] id={ "ask-" (id) } type="button" popovertarget=(id) { (label) }
        .card id=(id) popover role="dialog" aria-label=(label) {
            h2 { (label) "?" }
            p { (consequence) }
            (form(viewer, action, back, html! {
                @if let Some(flag) = flag { (hidden(flag, true)) }
                button type="button" popovertarget=(id) popovertargetaction="hide" { "Go back" }
                button.primary.danger[is_dangerous] { (label) }
            }))
        }
    }
}

pub fn text_field(label: &str, name: &str, value: &str, hint: &str) -> Markup {
    html! { label.field { span { (label) } input name=(name) value=(value) placeholder=(hint) autocomplete="off"; } }
}

pub fn json_field(label: &str, name: &str, value: Option<&str>) -> Markup {
    html! { label.field.wide { span { (label) } textarea name=(name) rows="3" spellcheck="false" { (value.unwrap_or_default()) } } }
}

/// `none` is the choice that sends nothing.
pub fn choice_field<T: ToString>(
    label: &str,
    name: &str,
    chosen: &str,
    none: Option<&str>,
    choices: impl IntoIterator<Item = T>,
) -> Markup {
    html! { label.field { span { (label) } (select(name, chosen, none, choices)) } }
}

fn select<T: ToString>(name: &str, chosen: &str, none: Option<&str>, choices: impl IntoIterator<Item = T>) -> Markup {
    html! {
        select name=(name) {
            @if let Some(none) = none { option value="" { (none) } }
            @for choice in choices.into_iter().map(|it| it.to_string()) {
                option value=(choice) selected[choice == chosen] { (choice) }
            }
        }
    }
}

pub fn checkbox(label: &str, name: &str, is_checked: bool) -> Markup {
    html! { label.check { input type="checkbox" name=(name) value="true" checked[is_checked]; (label) } }
}

/// One that is left blank gets its default. `fields` has what was typed, if this is the form that has failed.
pub fn param_field(param: &Param, fields: Option<&Fields>) -> Markup {
    let as_typed = |Literal(value): &Literal| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let (name, default) = (format!("{FIELD}{}", param.name), param.default.as_ref().map(as_typed));
    let typed = fields.and_then(|fields| fields.typed(&name)).unwrap_or_default();
    let choices = match param.r#type {
        ParamType::Boolean => vec!["true".into(), "false".into()],
        _ => Vec::from_iter(param.r#enum.iter().map(as_typed)),
    };
    let rules = [
        Some(param.r#type.to_string()).filter(|_| choices.is_empty()),
        (!param.required && default.is_none()).then(|| "optional".into()),
        param.min.as_ref().map(|min| format!("at least {min}")),
        param.max.as_ref().map(|max| format!("at most {max}")),
        param.pattern.as_ref().map(|pattern| format!("like {pattern}")),
    ];
    html! {
        label.field {
            span { (param.name) " " span.quiet { (Vec::from_iter(rules.into_iter().flatten()).join(", ")) } }
            @if !choices.is_empty() {
                (select(&name, typed, Some(&default.map_or("Choose…".into(), |it| format!("{it} (default)"))), choices))
            } @else if matches!(param.r#type, ParamType::Object | ParamType::Array) {
                textarea name=(name) rows="2" placeholder=(default.as_deref().unwrap_or("JSON")) spellcheck="false" { (typed) }
            } @else {
                input name=(name) value=(typed) placeholder=[default] autocomplete="off";
            }
            @if let Some(description) = &param.description { small.quiet { (description) } }
        }
    }
}
