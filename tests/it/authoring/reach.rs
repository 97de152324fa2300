//! What a plan says is newly possible: in each format, within bounds, and only of what its caller may read.

use crate::support::site::finish;
use crate::support::*;

const BEFORE: &str = r#"
namespace: shop
vars: { FILES: files.example }
sources: { app: { type: event }, form: { type: event, public: true } }
connections: { github: { url: 'https://api.github.example' } }
roles: { writing: { permissions: ['workflow:shop:*'] } }
principals: { developer: { type: user, roles: [writing] } }
workflows:
  fulfil:
    source: app
    steps:
      - { name: review, type: pass, requires_approval: true }
      - { name: deploy, connection: github, url: '/repos/{{ input.owner }}/{{ input.name }}' }
      - { name: store, url: 'https://${FILES}/x', headers: { X-Key: '${PAY_KEY}' } }
"#;

fn applied(config: &str) -> Site {
    let site = Site::new().env("HOOKWRIGHT_SECRET_PAY_KEY", "the-value-of-the-key");
    site.write("config/main.yaml", config);
    site.ok(&["apply", "config", "--yes"]);
    site
}

fn lines(plan: &Value) -> Vec<String> {
    let line = |it: &Value| ["kind", "resource", "message"].map(|field| text(&it[field])).join(" | ");
    items(&plan["reach"]).iter().map(line).collect()
}

#[test]
fn each_format_begins_with_what_is_newly_possible() {
    let site = applied(BEFORE);
    assert_eq!(site.json(&["plan", "config"])["reach"], json!([]));
    let after = BEFORE
        .replace("FILES: files.example", "FILES: other.example")
        .replace("source: app", "source: form")
        .replace(", requires_approval: true", "")
        .replace("connection: github,", "connection: github, method: DELETE,")
        .replace("'workflow:shop:*'", "'workflow:shop:*', 'secret:PAY_KEY:read'");
    site.write("config/main.yaml", after);
    let expected = "\
host        shop/fulfil now calls other.example
secret      PAY_KEY is now sent to other.example by shop/fulfil
connection  shop/fulfil now makes DELETE /repos/{}/{} through github
gate        in shop/fulfil, deploy and store can now be reached without the approval at review
entry       shop/fulfil can now be started by the public source form
permission  developer gains secret:PAY_KEY:read
";
    let [simple, markdown, json] =
        ["simple", "markdown", "json"].map(|it| site.ok(&["plan", "config", "--format", it]));
    let indented: String = expected.lines().map(|line| format!("  {line}\n")).collect();
    assert!(simple.starts_with(&format!("Newly possible:\n{indented}\n~ role writing")), "{simple}");
    assert_has(&markdown, &format!("to delete.\n\n**Newly possible**\n\n```text\n{expected}```\n\n#### "));
    let listed = lines(&serde_json::from_str(&json).unwrap());
    assert_eq!(listed[0], "host | workflow shop/fulfil | shop/fulfil now calls other.example");
    assert_eq!(listed[5..], ["permission | principal developer | developer gains secret:PAY_KEY:read"]);
    [simple, markdown, json].iter().for_each(|output| assert_lacks(output, "the-value-of-the-key"));
    assert_eq!(lines(&site.json(&["apply", "config", "--yes"])), listed);
}

#[test]
fn a_change_that_widens_nothing_lists_nothing() {
    let site = applied(BEFORE);
    site.write("config/main.yaml", BEFORE.replace("requires_approval: true", "approval: { count: 2 }"));
    assert_eq!(site.json(&["plan", "config"])["reach"], json!([]));
    assert!(site.ok(&["plan", "config"]).starts_with("~ workflow"));
    assert_lacks(site.ok(&["plan", "config", "--format", "markdown"]), "Newly");
}

#[test]
fn text_from_the_tree_stays_text_and_a_long_list_is_cut() {
    let tree = |host: &str, gate: &str| {
        let user = |number| format!("  w{number}: {{ steps: [{{ name: s, connection: c }}] }}\n");
        let gated = format!("  gated: {{ steps: [{{ name: s, type: pass, approval: {{ exclude: [{gate}] }} }}] }}\n");
        format!(
            "connections: {{ c: {{ url: 'https://{host}' }} }}\nworkflows:\n{gated}{}",
            String::from_iter((0..500).map(user))
        )
    };
    let site = applied(&tree("a.example", r#""x:\e[31m\n```\n# big""#));
    site.write("config/main.yaml", tree("b.example", "owner"));
    assert_eq!(lines(&site.json(&["plan", "config"])).len(), 502);
    for format in ["simple", "markdown"] {
        let output = site.ok(&["plan", "config", "--format", format]);
        assert_eq!(output.matches("now calls b.example").count(), 20);
        assert_has(&output, "… and 481 more");
        assert_has(&output, r"no longer excludes x:\u{1b}[31m\n```\n# big");
        assert_lacks(&output, "\x1b");
    }
    assert_has(site.ok(&["plan", "config", "--format", "markdown"]), "**Newly possible**\n\n````text\n");
}

#[test]
fn nothing_is_told_of_a_tree_that_the_caller_may_not_read() {
    let site = Site::new();
    let own = |steps: &str| {
        let shared = "connections: { north: { url: 'https://HOST.example' } }"
            .replace("HOST", if steps.is_empty() { "a" } else { "b" });
        format!("namespace: north\n{shared}\nworkflows: {{ one: {{ steps: [{{ name: s, type: pass }}, {steps}] }} }}")
    };
    site.write(
        "config/north.yaml",
        crate::teams::local("north").replace("'workflow:common:*'", "'workflow:common:*', 'connection:*'"),
    );
    site.write(
        "config/root.yaml",
        "namespace: common
connections: { shared: { url: 'https://hidden-host.example' } }
workflows:
  child: { steps: [{ name: hidden-step, url: 'https://hidden-too.example' }] }
  hidden-user: { steps: [{ name: s, connection: north }] }",
    );
    site.write("config/teams/north/a.yaml", own(""));
    site.ok(&["apply", "config", "--yes"]);
    let daemon = site.serve_with(&[]);
    let steps = "{ name: a, connection: shared, url: /x }, { name: b, type: workflow, workflow: common/child }";
    site.write("config/teams/north/a.yaml", own(steps));
    let plan_as = |subject: &str| {
        let mut command =
            site.command(&["plan", "config", "--tree", "north", "--format", "json", "--server-url", &daemon.url]);
        lines(&finish(command.env("HOOKWRIGHT_TOKEN", site.token(subject)), b"").exits(0).json())
    };
    let expected = [
        "host | connection north | the connection north now calls b.example",
        "host | workflow north/one | north/one now calls the host of the connection shared",
        "host | workflow north/one | north/one now makes the calls of common/child, which you may not read",
        "connection | workflow north/one | north/one now makes POST /x through shared",
    ];
    assert_eq!(plan_as("north-dev"), expected);
    let all = plan_as("owner").join("\n");
    ["hidden-host", "hidden-too", "common/hidden-user now calls b.example"].iter().for_each(|it| assert_has(&all, it));
}
