//! Types that rest on no document.

use super::super::with_steps;
use super::check;

#[test]
fn a_finding_that_rests_on_the_tree_is_a_warning() {
    check(
        with_steps,
        &[
            (
                "{name: a, type: pass, input: {total: 1}}, {name: b, type: pass, input: '{{ steps.a.totl }}'}",
                &["warning totl => did you mean \"total\"?"],
            ),
            (
                "{name: a, type: pass, input: {total: 1}}, {name: b, type: pass, input: '{{ payload.sum }}'}",
                &["warning sum => it has total"],
            ),
            (
                "{name: a, type: pass, input: {env: dev}}, {name: b, type: pass, if: steps.a.env == 'prod' || has(steps.a.extra)}",
                &[],
            ),
            (
                "{name: a, type: pass, input: {at: '{{ now }}'}}, {name: b, type: pass, if: timestamp(steps.a.at) < now && steps.a.at != ''}",
                &[],
            ),
            (
                "{name: a, type: pass, approval: {fields: [{name: ticket}]}, input: '{{ approvals.a.fields.tickt }}'}",
                &["warning tickt => ticket"],
            ),
            (
                "{name: g, type: group, steps: [{name: a, type: pass}], finally: [{name: b, type: pass, if: outcome == 'canceled'}]}",
                &["warning 'canceled' => cancelled"],
            ),
        ],
    );
    let reading = |what: &str| format!("steps: [{{name: p, type: pass, input: '{{{{ {what} }}}}'}}]");
    let hook = "principals: {p: {type: service_account, roles: [operator]}}\nhooks: {h: {on: 'sync:*', workflow: w, principal: p";
    check(
        str::to_owned,
        &[
            (
                &format!(
                    "workflows: {{w: {{params: [{{name: service}}], {}}}}}",
                    reading("input.servce + input.other")
                ),
                &["warning servce => service"],
            ),
            (
                &format!(
                    "sources: {{s: {{type: cron, schedule: '0 0 * * *'}}}}\nworkflows: {{w: {{source: s, {}}}}}",
                    reading("input.scheduledAt")
                ),
                &["warning scheduledAt => scheduled_at"],
            ),
            (
                &format!(
                    "{hook}}}}}\nworkflows: {{w: {{{}}}}}",
                    reading("input.event.workflow_nam + input.event.value.any")
                ),
                &["warning workflow_nam => workflow_name"],
            ),
            (
                &format!("{hook}, filter: input.evnt.type == 'applied'}}}}\nworkflows: {{w: {{{}}}}}", reading("1")),
                &["warning evnt => event"],
            ),
        ],
    );
}

#[test]
fn a_child_is_held_to_its_params_and_gives_its_output() {
    fn parent(fields: &str) -> String {
        let params = "[{name: service}, {name: env, enum: [dev, prod], default: dev}, {name: count, type: integer, required: false}]";
        let child = format!("child: {{params: {params}, steps: [{{name: a, type: pass, input: {{version: 1}}}}]}}");
        format!("workflows: {{{child}, w: {{steps: [{{name: c, type: workflow, workflow: child, {fields}}}]}}}}")
    }
    check(
        parent,
        &[
            ("input: {service: a, more: 1}, output: '{{ payload.version }}'", &[]),
            ("input: '{{ input }}'", &[]),
            ("input: {env: prod}", &["input => default/child needs the parameter \"service\""]),
            ("input: {servce: a}", &["servce => did you mean \"service\"?"]),
            ("input: {service: 5}", &["5 => takes a string as service"]),
            ("input: {service: a, env: stage}", &["stage => use one of dev, prod"]),
            ("input: {service: a, cout: 1}", &["warning cout => count"]),
            ("input: {env: stage}, unchecked: true", &[]),
            ("output: '{{ payload.verson }}'", &["warning verson => version"]),
        ],
    );
    check(
        str::to_owned,
        &[(
            "workflows: {w: {steps: [{name: c, type: workflow, workflow: w, if: input.again, output: '{{ payload.any }}'}]}}",
            &[],
        )],
    );
}

#[test]
fn a_grpc_call_has_the_types_of_its_messages() {
    fn call(fields: &str) -> String {
        let proto = "syntax = 'proto3'; package s; service S { rpc Get(In) returns (Out); }
            enum State { FREE = 0; HELD = 1; } message In { string item_id = 1; State state = 2; }
            message Out { int64 unit_count = 1; State state = 2; repeated Out parts = 3; map<string, Out> by_name = 4; }";
        let step = format!("{{name: c, type: grpc, url: 'https://a.example', rpc: s.S/Get, proto: s.proto, {fields}}}");
        format!("{}\n=== s.proto\n{proto}", with_steps(&step))
    }
    check(
        call,
        &[
            ("input: {item_id: a, state: HELD}, output: '{{ payload.parts[0].byName.any.unitCount + 1 }}'", &[]),
            ("output: '{{ payload.parts[0].unit_count }}'", &["warning unit_count => did you mean \"unitCount\"?"]),
            ("input: {state: HOLD}", &["warning HOLD => HELD"]),
            ("input: {itemId: [a]}", &["warning itemId => takes a string"]),
        ],
    );
}
