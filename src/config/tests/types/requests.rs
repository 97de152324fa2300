use super::{check, steps, with_forge};

fn call(fields: &str) -> String {
    steps(&format!("{{name: c, connection: forge, {fields}}}"))
}

fn get(url: &str) -> String {
    call(&format!("method: GET, url: {url}"))
}

fn open_pull(input: &str) -> String {
    call(&format!("url: /repos/a/b/pulls, input: {input}"))
}

#[test]
fn a_call_is_matched_by_its_method_and_path() {
    check(
        get,
        &[
            ("/repos/a/b/pulls/7", &[]),
            ("/repos/a/b/pulls/comments/", &[]),
            ("'/repos/{{+input.name}}/pulls/{{ input.n }}'", &[]),
            ("'/repos/{{ input.a }}/b/{{ input.what }}'", &[]),
            ("'/repos/{{+input.name}}/contents/{{+input.path}}'", &[]),
            ("/repos/a/b/contents/src/deep/main.rs", &[]),
            ("'{{ input.url }}/anything'", &[]),
            ("'/${SECRET_PATH}/pulls'", &[]),
            ("/elsewhere", &[]),
            (
                "/repos/a/b/puls/7",
                &[
                    "puls/7 => no operation GET /repos/a/b/puls/7; did you mean GET /repos/{owner}/{repo}/pulls/{number}?",
                ],
            ),
            ("'/repos/{{+input.name}}/puls'", &["puls' => did you mean GET /repos/{owner}/{repo}/pulls?"]),
            ("/repos/a/b/pulls/coments", &["coments => did you mean GET /repos/{owner}/{repo}/pulls/comments?"]),
            ("/repos/a/b/pulls/seven", &["seven => takes an integer as number"]),
            ("/nowhere", &["/nowhere => there is no operation GET /nowhere"]),
            ("'/repos/{{ input.name }}/pulls/7'", &["'/repos => write {{+…}} where a value holds a slash"]),
            ("/charges", &["/charges => set method to POST"]),
        ],
    );
    check(
        call,
        &[
            ("url: /repos/a/b/pulls/7", &["/repos => set method to"]),
            ("url: /repos/a/b/pulls/7, method: HEAD", &[]),
            ("url: /repos/a/b/pulls/7, method: DELETE", &["warning /repos => is deprecated"]),
            ("url: '/jobs/{{ input.id }}:cancel'", &[]),
            ("url: '/jobs/{{ input.id }}:cancle'", &["'/jobs => no operation POST /jobs/{}:cancle"]),
            ("url: /nowhere, unchecked: true", &[]),
        ],
    );
}

#[test]
fn a_connection_may_end_anywhere_along_the_path() {
    fn through(case: &str) -> String {
        let (base, path) = case.split_once(' ').unwrap();
        let connection = format!("connections: {{own: {{url: '{base}', openapi: specs/forge.openapi.yaml}}}}");
        with_forge(&format!(
            "{connection}\nworkflows: {{w: {{steps: [{{name: c, connection: own, method: GET, url: {path}, query: {{stat: all}}}}]}}}}"
        ))
    }
    let matched: &[&str] = &["stat => did you mean \"state\"?"];
    check(
        through,
        &[
            ("https://forge.example /api/v3/repos/a/b/pulls", matched),
            ("https://forge.example/api /v3/repos/a/b/pulls", matched),
            ("https://forge.example/api/v3/repos/a/b /pulls", matched),
            ("http://127.0.0.1:9000 /repos/a/b/pulls", matched),
            ("https://proxy.example/to/forge/ /repos/a/b/pulls", matched),
            ("${FORGE_URL} /repos/a/b/pulls", matched),
            ("${REPOSITORY_URL} /pulls", &[]),
            ("${FORGE_URL} /repos/a/b/puls", &["puls => did you mean"]),
        ],
    );
}

#[test]
fn a_query_is_held_to_its_parameters() {
    check(
        get,
        &[
            (
                "/repos/a/b/pulls, query: {state: open, per_page: '50', labels: 'a,b', 'created[after]': x, api_key: '${KEY}'}",
                &[],
            ),
            ("/repos/a/b/pulls, query: {state: null, labels: [a, b], per_page: '{{ input.n }}'}", &[]),
            (
                "/repos/a/b/pulls, query: {perPage: 5}",
                &["perPage => has no query parameter \"perPage\"; did you mean \"per_page\"?"],
            ),
            ("'/repos/a/b/pulls?per_page=5&stat=open'", &["stat=open => did you mean \"state\"?"]),
            (
                "/repos/a/b/pulls, query: {state: opened}",
                &["opened => \"opened\" is not a value of state; did you mean \"open\"?"],
            ),
            (
                "/repos/a/b/pulls, query: {per_page: many}",
                &["many => takes an integer as per_page, and this is a string"],
            ),
            ("/repos/a/b/pulls, query: {sorting: x}", &["warning sorting => if the document lags"]),
            ("'/search?q={{ input.q }}', headers: {x-tenant: a}", &[]),
            ("/search, query: '{{ input.query }}', headers: {X-Tenant: a}", &[]),
            ("/search", &["/search => needs the header \"X-Tenant\"", "/search => needs the query parameter \"q\""]),
            ("/search, query: {q: null}, headers: {X-Tenant: a}", &["query => needs the query parameter \"q\""]),
            (
                "/search?q=a, headers: {X-Tenant: a}, pages: {items: response.body.items, query: {curser: '{{ response.body.next }}'}}",
                &["curser => did you mean \"cursor\"?"],
            ),
        ],
    );
}

#[test]
fn a_body_is_held_to_its_schema() {
    check(
        open_pull,
        &[
            (
                "{title: a, draft: true, milestone: null, meta: {any: b}, reviewers: [{login: c}], due: '{{ now }}'}",
                &[],
            ),
            (
                "{title: 'No. {{ 1 }}', milestone: '{{ input.n }}', method: \"{{ input.big ? 'squash' : 'merge' }}\"}",
                &[],
            ),
            ("{title: a, target: {commit: b, depth: 1}}", &[]),
            ("{'{{ input.key }}': a}", &[]),
            ("'{{ input }}'", &[]),
            ("{titel: a}", &["titel => has no field \"titel\"; did you mean \"title\"?"]),
            ("{title: null}", &["input => needs the field \"title\", and it is null"]),
            ("{draft: true}", &["input => needs the field \"title\""]),
            ("null", &["input => needs the field \"title\""]),
            ("{title: a, assignee: b}", &["warning assignee => lists no field \"assignee\""]),
            ("{title: a, draft: 'yes'}", &["'yes' => takes a boolean as draft, and this is a string"]),
            ("{title: a, milestone: 1.5}", &["1.5 => takes an integer"]),
            ("{title: a, milestone: 'v{{ input.n }}'}", &["'v{{ => this is a string"]),
            ("{title: a, meta: {size: 5}}", &["5 => takes a string as meta.size"]),
            ("{title: a, method: sqash}", &["sqash => did you mean \"squash\"?"]),
            (
                "{title: a, method: \"{{ input.big ? 'squash' : 'rebase' }}\"}",
                &["\"{{ => \"rebase\" is not a value of method; use one of merge, squash"],
            ),
            ("{title: a, reviewers: [{login: b}, {logn: c}]}", &["logn => reviewers[1] of POST"]),
            ("{title: a, reviewers: \"{{ input.all.map(it, {'logn': it}) }}\"}", &["logn => did you mean \"login\"?"]),
            ("{title: a, target: {commit: b}}", &["target => needs the field \"depth\""]),
            ("{title: '{{ dyn(5) }}'}", &[]),
            ("'{\"titel\": {{ input.title }}}'", &["titel => did you mean \"title\"?"]),
        ],
    );
    check(
        call,
        &[
            ("url: /charges, encoding: form, input: {amount: '5', 'metadata[order]': 1, 'expand[]': [a]}", &[]),
            ("url: /charges, encoding: form, input: {amout: 5}", &["amout => did you mean \"amount\"?"]),
            ("url: /charges, input: {amount: 5}", &["warning /charges => does not take json; set encoding to form"]),
            ("url: '/jobs/1:cancel', input: {}", &[]),
            ("url: '/jobs/1:cancel', input: {force: true}", &["warning input => lists no body"]),
        ],
    );
}

#[test]
fn every_kind_of_call_is_checked() {
    let wrong = "connection: forge, url: /repos/a/b/pulls";
    check(
        steps,
        &[
            (
                &format!("{{name: m, type: map, items: [a], {wrong}, input: {{titel: '{{{{ item }}}}'}}}}"),
                &["titel => title"],
            ),
            (
                &format!("{{name: m, type: map, items: [{{draft: true}}], {wrong}}}"),
                &["/repos => needs the field \"title\""],
            ),
            (
                &format!("{{name: p, type: parallel, input: {{titel: a}}, branches: [{{name: b, {wrong}}}]}}"),
                &["titel => title"],
            ),
            (
                &format!("{{name: p, type: pass, undo: [{{name: u, {wrong}, input: {{titel: a}}}}]}}"),
                &["titel => title"],
            ),
            (
                &format!(
                    "{{name: g, type: group, unchecked: true, steps: [{{name: u, {wrong}, input: {{titel: a}}}}]}}"
                ),
                &[],
            ),
            ("{name: c, type: callback, connection: forge, url: /charge}", &["charge} => did you mean POST /charges?"]),
        ],
    );
    check(
        with_forge,
        &[
            (&format!("handlers: {{h: {{source: hooks, {wrong}, transform: {{titel: a}}}}}}"), &["titel => title"]),
            (&format!("handlers: {{h: {{source: hooks, {wrong}, transform: {{titel: a}}, unchecked: true}}}}"), &[]),
        ],
    );
}

#[test]
fn the_habits_of_real_documents_draw_no_error() {
    fn with_auth(fields: &str) -> String {
        call(fields).replace("openapi: ./", "auth: {type: bearer, token: '${TOKEN}'}, openapi: ./")
    }
    check(call, &[("url: '/v1/t:publish'", &["'/v1 => needs the header \"token\""])]);
    check(
        with_auth,
        &[
            ("url: '/v1/t:publish', input: {size: 5, loose: {any: 1}}", &[]),
            ("url: '/v1/projects/p/topics/t:publish'", &[]),
            ("url: /reports/7.csv", &[]),
            ("url: /repos/a/b/pulls, headers: {Content-Type: application/json-patch+json}, input: [{op: add}]", &[]),
            ("url: /charges, input: {amount: {cents: 5}}", &["warning /charges => set encoding to form"]),
        ],
    );
}
