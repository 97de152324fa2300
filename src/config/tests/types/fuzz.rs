use serde_json::{Value, json};

use super::super::{files, load, with_steps};
use super::{FORGE, steps};
use crate::base::Json;
use crate::base::testing::{fuzz, fuzz_bytes, plain_json};
use crate::config::Loader;
use crate::lang::Budget;
use crate::model::{Contract, Limits};

const CALLS: &str = "{name: a, connection: forge, url: '/repos/a/{{ input.r }}/pulls', input: {title: t, target: {branch: b}}}, \
    {name: b, connection: forge, method: GET, url: '/repos/a/b/pulls?state=open', query: {per_page: '{{ steps.a.number }}'}}, \
    {name: c, type: pass, input: \"{{ steps.b.map(p, p.user.login + p.head.sha + p.labels[0].name) }}\"}";

/// Nearly all of it bears on `CALLS`.
const DENSE: &str = "openapi: 3.1.0
servers: [{url: 'https://{h}/api/v3'}]
paths:
  /repos/{o}/{r}/pulls:
    parameters: [{name: r, in: path, schema: {enum: [b, 1]}}]
    get:
      parameters: [{name: state, in: query}, {name: per_page, in: query, schema: {type: [integer, 'null']}}]
      responses: {2XX: {content: {'*/*': {schema: {items: {$ref: '#/s/p'}}}}}}
    post:
      requestBody: {content: {application/json: {schema: {anyOf: [{required: [title]}, {$ref: '#/s/p'}]}}}}
      responses: {201: {content: {application/json: {schema: {$ref: '#/s/p'}}}}}
s: {p: {allOf: [{properties: {number: {const: 1}, user: {$ref: '#/s/u'}}}, {additionalProperties: true}]}, u: {}}
components: {schemas: {hook-push: {}, hook-pull-a: {}}}";

#[test]
fn documents_and_the_calls_that_are_held_against_them() {
    let mut loader = Loader::new(&Limits::default());
    let mut check = |tree: &str| {
        let found = load(tree).diagnostics;
        assert!(found.errors.iter().chain(&found.warnings).all(|it| it.line > Some(0) && it.column > Some(0)));
        // What a loader remembers of the last input makes no difference.
        let again = loader.load(&files(tree)).alone().diagnostics;
        assert_eq!((&again.errors, &again.warnings), (&found.errors, &found.warnings));
        found.errors.is_empty()
    };
    let tree = steps(CALLS);
    fuzz(120, &[DENSE, DENSE, DENSE, FORGE], |document| check(&tree.replace(FORGE, document)));
    let tree = tree.replace(FORGE, DENSE);
    fuzz(80, &[CALLS], |calls| check(&tree.replace(&with_steps(CALLS), &with_steps(calls))));
}

#[test]
fn a_schema_means_the_same_when_it_is_taken_out_of_its_document() {
    let document = r##"{"$defs":{"a":{"required":["k"],"properties":{"k":{"$ref":"#/$defs/b~1c"},"$ref":{"enum":[{"$ref":1}]}}},
"b/c":{"anyOf":[{"minimum":1.5,"multipleOf":2,"type":"number"},{"type":"array","maxItems":2,"items":{"$ref":"#/$defs/a"}},
{"type":"string","pattern":"^a.$"}]}}}"##;
    let events =
        [json!({"k": 2}), json!({"k": 1}), json!({"k": [{"k": "ab"}], "$ref": {"$ref": 1}}), json!({"k": [{}]})];
    let events = events.map(Json::from);
    let verdicts = |schema: &Contract| events.each_ref().map(|it| schema.check(&[it], &Budget::unlimited()).is_ok());
    fuzz_bytes(500, &[document], |input| {
        let Some(Value::Object(mut whole)) = plain_json(input) else { return false };
        let part = Contract::extract(Json::of(&whole).node(), "/$defs/a");
        let Some(part) = part.ok().filter(|part| part.fault().is_none()) else { return false };
        whole.insert("$ref".into(), "#/$defs/a".into());
        let whole = Contract::from(Value::Object(whole));
        assert!(whole.fault().is_some() || verdicts(&part) == verdicts(&whole));
        true
    });
}
