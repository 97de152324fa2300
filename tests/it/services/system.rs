//! Checks by other people's programs: promtool, openapi-spec-validator, systemd-analyze, bash, dpkg, man and faketime.

use super::cron::ticks;
use super::{metrics, observing};
use crate::support::site::{BINARY, REPOSITORY, finish};
use crate::support::*;

fn packaged(name: &str) -> String {
    std::fs::read_to_string(format!("{REPOSITORY}/packaging/{name}")).unwrap()
}

#[test]
fn promtool_accepts_the_metrics_and_the_alerts_and_each_alert_has_its_metric() {
    let backend = Backend::start();
    let site = observing::site(&backend);
    let daemon = site.serve();
    let check = |text: &str| finish(&mut site.program("promtool", &["check", "metrics"]), text.as_bytes());
    check(&metrics(&daemon)).exits(0);
    observing::keep_busy(&daemon);
    let (busy, alerts) = (metrics(&daemon), packaged("alerts.yml"));
    check(&busy).exits(0);
    assert_ne!(check(&busy.replace("_total", "")).code, 0);

    site.write("alerts.yml", &alerts);
    finish(&mut site.program("promtool", &["check", "rules", "alerts.yml"]), b"").exits(0);
    for name in regex::Regex::new(r"hookwright_\w+").unwrap().find_iter(&alerts) {
        assert!(busy.lines().any(|line| line.split(['{', ' ']).next() == Some(name.as_str())), "{name:?}");
    }
}

#[test]
fn the_alerts_on_counters_fire_on_a_first_burst_and_after_a_restart_and_on_nothing_else() {
    // Each has a value a minute for 40 minutes: the counter, and the start of its process.
    let histories = [
        ("0x34 9x5", "0x40", true),
        ("_x35 9x5", "0x40", true),
        ("9x40", "0x34 2090x5", true),
        ("9x40", "0x40", false),
        ("_x35 0x5", "_x35 2090x5", false),
    ];
    let alerts = [
        ("HookwrightRunsFailing", "runs_total", json!({"workflow": "w", "status": "failed"}), "Runs of w have failed."),
        (
            "HookwrightNotCleanedUp",
            "failed_cleanups_total",
            json!({}),
            "An undo or a finally has failed. `hookwright runs list --failed-cleanup` tells where.",
        ),
        (
            "HookwrightWebhooksRefused",
            "refused_webhooks_total",
            json!({"source": "s"}),
            "Webhooks to s are refused. Check its secret and the clock.",
        ),
    ];
    let mut tests = Vec::new();
    for (alert, counter, mut labels, summary) in alerts {
        labels["instance"] = "a".into();
        let selector: Vec<String> = labels.as_object().unwrap().iter().map(|(k, v)| format!("{k}={v}")).collect();
        for (counts, starts, fires) in histories {
            let expected =
                Vec::from_iter(fires.then(|| json!({"exp_labels": labels, "exp_annotations": {"summary": summary}})));
            tests.push(json!({
                "interval": "1m",
                "input_series": [
                    {"series": format!("hookwright_{counter}{{{}}}", selector.join(",")), "values": counts},
                    {"series": r#"hookwright_start_time_seconds{instance="a"}"#, "values": starts},
                ],
                "alert_rule_test": [{"eval_time": "40m", "alertname": alert, "exp_alerts": expected}],
            }));
        }
    }
    let site = Site::new();
    site.write("alerts.yml", packaged("alerts.yml"));
    site.write("tests.yml", json!({"rule_files": ["alerts.yml"], "tests": tests}).to_string());
    finish(&mut site.program("promtool", &["test", "rules", "tests.yml"]), b"").exits(0);
}

#[test]
fn a_validator_accepts_the_openapi_document() {
    let site = Site::new();
    let mut document = site.serve_with(&[]).get("/openapi.json");
    let validate = |document: &Value| {
        site.write("openapi.json", document.to_string());
        finish(&mut site.program("openapi-spec-validator", &["openapi.json"]), b"")
    };
    validate(&document).exits(0);
    document["paths"]["/runs/{id}"]["get"]["parameters"] = json!([]);
    validate(&document).exits(1);
}

#[test]
fn systemd_has_nothing_to_say_against_the_unit() {
    let site = Site::new();
    site.write(
        "hookwright.service",
        packaged("hookwright.service").replace("ExecStart=hookwright", &format!("ExecStart={BINARY}")),
    );
    let verified = finish(&mut site.program("systemd-analyze", &["verify", "./hookwright.service"]), b"").exits(0);
    assert_lacks(verified.all(), "hookwright.service");
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let site = Site::new();
    site.write("completions.bash", site.ok(&["completions", "bash"]));
    let script = r#"
        source completions.bash
        COMP_WORDS=(hookwright "$@") COMP_CWORD=$#
        _hookwright hookwright "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo -n "${COMPREPLY[*]}"
    "#;
    for (typed, offered) in [
        ("ro", "rollback"),
        ("runs red", "redrive"),
        ("plan --det", "--detailed-exitcode"),
        ("status --format j", "json"),
    ] {
        let mut bash = site.program("bash", &["-c", script, "bash"]);
        assert_eq!(finish(bash.args(typed.split(' ')), b"").exits(0).stdout, offered);
    }
}

/// Runs the daemon from a time in UTC on, and returns all ticks so far once there are `count`.
fn ticks_from(site: &Site, start: &str, count: usize) -> Vec<String> {
    // The wrapper would stand between the test and the daemon, so it is only asked where its library is.
    let library = finish(&mut site.program("faketime", &["-m", "-f", "+0", "printenv", "LD_PRELOAD"]), b"").exits(0);
    let mut command = site.command(&["serve", "config", "--listen", "127.0.0.1:0"]);
    command.env("LD_PRELOAD", library.stdout.trim()).env("FAKETIME", format!("@{start}"));
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("TZ", "UTC");
    let daemon = Daemon::spawn(site, command, &[]);
    let ticks = ticks(&daemon, count).iter().map(ToString::to_string).collect();
    daemon.stop();
    ticks
}

#[test]
fn a_nightly_schedule_fires_once_a_night_across_both_clock_changes_and_months_of_downtime() {
    let site = Site::on_sqlite().env("HOOKWRIGHT_RETENTION__RETENTION_DAYS", 1000);
    let config = r#"
sources: { night: { type: cron, schedule: "30 2 * * *", timezone: Europe/Berlin } }
workflows: { tick: { source: night, steps: [{ name: keep, type: pass }] } }
"#;
    site.write("config/main.yaml", config);
    let mut expected = Vec::new();
    for (start, tick) in [
        ("2027-03-27 12:00:00", None),
        // There is no 02:30 on this day: at 01:00 UTC the clocks go from 02:00 to 03:00.
        ("2027-03-28 00:59:59", Some("2027-03-28T01:00:00Z")),
        ("2027-03-28 01:30:00", None),
        ("2027-10-30 12:00:00", Some("2027-10-30T00:30:00Z")),
        // On this day it is 02:30 twice.
        ("2027-10-31 00:29:59", Some("2027-10-31T00:30:00Z")),
        ("2027-10-31 01:30:00", None),
        // The machine's clock is set back to before a tick that has fired.
        ("2027-10-31 00:29:00", None),
        ("2027-10-31 00:31:00", None),
        ("2027-11-01 01:30:00", Some("2027-11-01T01:30:00Z")),
    ] {
        expected.extend(tick);
        assert_eq!(ticks_from(&site, start, expected.len()), expected, "from {start}");
    }
}

#[test]
fn the_tarball_and_the_debian_package_hold_the_same_working_files() {
    let site = Site::new();
    let run = |program: &str, arguments: &[&str]| finish(&mut site.program(program, arguments), b"").exits(0).stdout;
    // With the caller's environment, for Cargo's sake.
    let mut build = std::process::Command::new(format!("{REPOSITORY}/packaging/build.sh"));
    let built = finish(build.arg(site.path("out")).arg(BINARY), b"").exits(0).stdout;
    let [tarball, package] = Vec::from_iter(built.lines())[..] else { panic!("{built}") };
    std::fs::create_dir(site.path("local")).unwrap();
    run("tar", &["-xf", tarball, "-C", "local", "--strip-components=1"]);
    run("dpkg-deb", &["--extract", package, "."]);
    run("diff", &["-r", "--exclude=zsh", "local", "usr"]);
    assert_eq!(run("dpkg-deb", &["--field", package, "Version"]).trim(), env!("CARGO_PKG_VERSION"));

    run(site.path("usr/bin/hookwright").to_str().unwrap(), &["test", "usr/share/hookwright/examples/canary"]);
    assert_eq!(site.read("usr/share/hookwright/schema/config.schema.json"), site.ok(&["schema"]));
    assert_eq!(site.read("usr/lib/systemd/system/hookwright.service"), packaged("hookwright.service"));
    assert_has(site.read("usr/share/zsh/vendor-completions/_hookwright"), "#compdef hookwright");
    let page = finish(&mut site.program("man", &["--warnings", "-M", "usr/share/man", "hookwright-runs-redrive"]), b"");
    assert_eq!(page.stderr, "");
    assert_has(page.exits(0).stdout, "--cleanup");
    let licenses = run("zcat", &["usr/share/doc/hookwright/third-party-licenses.gz"]);
    ["======== libgit2-sys-", "LINKING EXCEPTION", "======== tokio-"]
        .iter()
        .for_each(|part| assert_has(&licenses, part));
}
