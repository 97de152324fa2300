//! With the real `sops` and `age-keygen`, and `jose`, a JWT library for Node.js. The manual's examples are run as printed.

use std::path::Path;
use std::process::Stdio;

use super::{run, sync};
use crate::support::site::{BINARY, REPOSITORY, finish};
use crate::support::*;

/// The page's blocks in this language, in order.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(format!("{REPOSITORY}/docs/{page}")).unwrap();
    page.split("```").filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into())).collect()
}

#[track_caller]
fn shell(site: &Site, script: &str) -> String {
    let path = format!("{}:{}", Path::new(BINARY).with_file_name("").display(), std::env::var("PATH").unwrap());
    finish(site.program("timeout", &["120", "bash", "-ec", script]).env("PATH", path), b"").exits(0).stdout
}

#[test]
fn the_manual_leads_from_no_secrets_to_a_committed_encrypted_one() {
    let site = Site::new().env("GIT_CONFIG_NOSYSTEM", 1);
    site.write(".gitconfig", "[user]\nname = someone\nemail = someone@example.com");
    let shown = shell(&site, &blocks("secrets.md", "sh")[1..].concat());
    assert!(shown.lines().any(|line| line.split_whitespace().take(2).eq(["PAY_KEY", "tree"])), "{shown}");
    let history = shell(&site, "git -C ops log --patch");
    assert_has(&history, "PAY_KEY: ENC[AES256_GCM,");
    ["sk_test", "AGE-SECRET-KEY"].iter().for_each(|secret| assert_lacks(&history, secret));
}

#[test]
fn what_sops_writes_and_edits_is_read_and_only_what_has_changed_is_planned() {
    let backend = Backend::start();
    let yaml =
        "workflows: { w: { steps: [{ name: call, url: BACKEND/x, input: ['${A}', '${B}', '${N}', '${ON}'] }] } }";
    let site = Site::with_config(yaml, &backend)
        .env("HOOKWRIGHT_SECRETS__AGE_KEY_FILE", "daemon.txt")
        .env("SOPS_AGE_KEY_FILE", "mine.txt");
    site.write("config/a.sops.yaml", "secrets:\n  A: one # why\n  B: \"é \\\" ${x} {{y}}\"\n  N: 42\n  ON: true\n");
    let rules = |more: &str, keys: &str| {
        let recipients = format!("$(for key in {keys}; do age-keygen -y $key.txt; done | paste -sd,)");
        format!(r#"echo "creation_rules: [{{ {more} age: '{recipients}' }}]" > .sops.yaml"#)
    };
    let keys = "for key in mine daemon next; do age-keygen -o $key.txt; done";
    shell(
        &site,
        &format!("{keys}; {}; sops encrypt -i config/a.sops.yaml", rules("mac_only_encrypted: true,", "mine daemon")),
    );
    let daemon = site.serve();
    let mut expected = json!(["one", "é \" ${x} {{y}}", "42", "true"]);
    let edit = |script: &str, changes: usize, expected: &Value| {
        let before = daemon.get("/status")["applied"]["revision"].take();
        shell(&site, &format!("cp config/a.sops.yaml a.sops.yaml; {script}; mv a.sops.yaml config"));
        let status = sync(&daemon);
        assert_eq!(status["state"], "synced", "{script}: {status:#}");
        let revision = Some(&status["applied"]["revision"]).filter(|revision| **revision != before);
        assert_eq!(
            revision.map_or(0, |it| items(&daemon.get(&format!("/revisions/{it}"))["changes"]).len()),
            changes,
            "{script}"
        );
        run(&daemon, "w", json!({}), "completed");
        assert_eq!(backend.requests("/x").last().unwrap().json(), *expected, "{script}");
    };
    edit("EDITOR='sed -i s/why/because/' sops edit a.sops.yaml", 0, &expected);
    expected[0] = "two".into();
    edit("EDITOR='sed -i s/one/two/' sops edit a.sops.yaml", 1, &expected);
    edit(r#"sops set a.sops.yaml '["secrets"]["NEW"]' '"three"'"#, 1, &expected);
    edit(r#"sops unset a.sops.yaml '["secrets"]["NEW"]'"#, 1, &expected);
    edit("sops rotate -i a.sops.yaml", 4, &expected);
    edit(
        &format!("{}; sops updatekeys -y a.sops.yaml; cat next.txt >> daemon.txt", rules("", "mine next")),
        4,
        &expected,
    );

    site.write(
        "config/b.sops.yaml",
        "secrets: { LONG: 123456789012345678901234567890, EMPTY: '', P_unencrypted: plain }",
    );
    shell(&site, "sops encrypt -i config/b.sops.yaml");
    let errors = site.run(&["validate", "config"]).exits(1).all();
    ["sops took LONG for a number", "EMPTY has no value", "P_unencrypted is not encrypted"]
        .iter()
        .for_each(|it| assert_has(&errors, it));
}

struct Process(std::process::Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn the_manuals_backend_accepts_a_deploy_only_if_someone_approved_it() {
    let (site, port) = (Site::new(), free_port());
    let config =
        blocks("identity.md", "yaml").remove(0).replace("https://deploy.example", &format!("http://127.0.0.1:{port}"));
    site.write("config/main.yaml", &config);
    site.write("backend.mjs", blocks("identity.md", "js").remove(0));
    std::fs::create_dir(site.path("node_modules")).unwrap();
    std::os::unix::fs::symlink(
        std::env::var("JOSE").expect("JOSE is the folder of that package"),
        site.path("node_modules/jose"),
    )
    .unwrap();
    let daemon = site.serve();
    let mut node = site.program("node", &["backend.mjs"]);
    let _backend =
        Process(node.env("ISSUER", &daemon.url).env("PORT", port.to_string()).stdout(Stdio::null()).spawn().unwrap());
    wait_until("the backend to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let deploy = |workflow: &str, is_gated: bool, status: &str| {
        let id = daemon.start_run(workflow, json!({}));
        if is_gated {
            daemon.wait_run(&id, "paused");
            site.ok(&["runs", "approve", &id]);
        }
        daemon.wait_run(&id, status)
    };
    assert_eq!(deploy("ops/deploy", true, "completed")["output"], "deploying, as approved by owner");

    let once = config.replace("audience: deployer }", "audience: deployer }\n    retry: { max: 1 }");
    let parent = "  parent: { steps: [{ name: mine, requires_approval: true, type: workflow, workflow: deploy }] }\n";
    for (yaml, workflow, is_gated, refusal) in [
        (
            once.replace("requires_approval: true", "requires_approval: false"),
            "ops/deploy",
            false,
            "403 Forbidden: nobody has approved",
        ),
        (
            once.replace("requires_approval: true", "requires_approval: false") + parent,
            "ops/parent",
            true,
            "403 Forbidden: nobody has approved",
        ),
        (once.replace("  deploy:", "  other:"), "ops/other", true, "401 Unauthorized: unexpected \"sub\""),
        (
            once.replace("audience: deployer", "audience: other"),
            "ops/deploy",
            true,
            "401 Unauthorized: unexpected \"aud\"",
        ),
    ] {
        site.write("config/main.yaml", yaml);
        assert_eq!(sync(&daemon)["state"], "synced");
        assert_has(text(&deploy(workflow, is_gated, "failed")["error"]), refusal);
    }
}
