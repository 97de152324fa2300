//! How `runs show` tells of bodies, undos and `finally`.

use std::fs::File;

use regex::Regex;

use crate::support::{BODIES, Backend, Gate, Reply, Site, assert_has, assert_lacks, items, json, wait_until};

fn site() -> (Backend, Site) {
    let backend = Backend::start();
    let site = Site::with_config(BODIES, &backend);
    (backend, site)
}

/// The timeline's lines with their indentation, but without times and details.
fn outline(shown: &str) -> String {
    let line = Regex::new(r"(?m)^[ +\w.]{8}  ( *[●→✓✗↻?·…] .*?)(?: in [\d.]+m?s)?(?:  .*)?$").unwrap();
    line.captures_iter(shown).map(|found| format!("{}\n", &found[1])).collect()
}

#[test]
fn bodies_are_indented_undos_name_their_step_and_an_undone_run_is_to_be_run_again() {
    let (_backend, site) = site();
    let daemon = site.serve();
    let id = &daemon.start_run("default/canary", json!({}));
    daemon.wait_run(id, "failed");
    let shown = site.ok(&["runs", "show", id]);
    let expected = "\
● run started
→ regions started
  ✓ deploy[0] completed
  · sick[0] skipped
  ✓ deploy[1] completed
  → sick[1] started
  ✗ sick[1] failed
  ✓ undo of deploy: roll_back[1] completed
✗ regions failed
✓ undo of deploy: roll_back[0] completed
✓ finally: report completed
● run failed
";
    assert_eq!(outline(&shown), expected, "{shown}");
    assert_has(&shown, &format!("To run again  hookwright runs rerun {id}\n"));
    assert_has(&shown, &format!("To go back    hookwright runs redrive {id} --from STEP ("));
    assert_lacks(shown, "To go on");
    assert_has(site.run(&["runs", "rerun", id, "--wait"]).exits(1).stdout, &format!("by owner, as a rerun of {id}"));
}

#[test]
fn each_attempt_of_a_group_has_its_steps_and_its_finally() {
    let (backend, site) = site();
    backend.on("/try", |request| Reply::text(if request.earlier == 0 { 503 } else { 200 }, "{}"));
    let daemon = site.serve();
    let id = &daemon.start_run("default/again", json!({}));
    daemon.wait_run(id, "completed");
    let tidy = "  ✓ finally of twice: tidy completed\n";
    let expected = format!("  ✗ try failed\n{tidy}↻ twice attempt 2\n  ✓ try completed\n{tidy}✓ twice completed\n");
    assert_has(outline(&site.ok(&["runs", "show", id])), &expected);
}

#[test]
fn gates_are_announced_once_while_the_run_is_running_and_their_commands_work() {
    let (backend, site) = site();
    let work = backend.hold("/work");
    let daemon = site.serve();
    let id = &daemon.start_run("default/gates", json!({}));
    let output = File::create(site.path("followed")).unwrap();
    let mut follower = site.command(&["runs", "show", id, "--follow"]).stdout(output).spawn().unwrap();
    wait_until("both gates", || site.read("followed").matches("for approval").count() == 2);

    let shown = site.ok(&["runs", "show", id]);
    assert_has(&shown, "Status        running\n");
    assert_has(&shown, "Progress      each[asking] has 0 done, 2 under way and 0 not started\n");
    for item in ["asking/0", "asking/1"] {
        let command = ["runs", "approve", id, "--step", "ask", "--item", item];
        assert_has(&shown, &format!("for approval: hookwright {}\n", command.join(" ")));
        site.ok(&command);
    }
    wait_until("the map", || site.read("followed").contains("each[asking] completed"));
    work.open();
    assert!(follower.wait().unwrap().success());
    let followed = site.read("followed");
    assert_eq!(followed.matches("for approval").count(), 2, "{followed}");

    // Other steps have started and ended meanwhile.
    let run = daemon.get(&format!("/runs/{id}"));
    let times = items(&run["events"]).iter().filter(|event| event["step"] == "work");
    let times: Vec<jiff::Timestamp> = times.map(|event| event["at"].as_str().unwrap().parse().unwrap()).collect();
    let took = Regex::new(r"work\[busy\] completed in ([\d.]+)(m?s)").unwrap().captures(&followed).unwrap();
    let millis = took[1].parse::<f64>().unwrap() * if &took[2] == "s" { 1000.0 } else { 1.0 };
    let expected = times[1].duration_since(times[0]).as_millis() as f64;
    assert!((millis - expected).abs() <= expected / 10.0, "{millis} for {expected}");
}

#[test]
fn the_footer_names_the_body_of_each_wait() {
    let (backend, site) = site();
    backend.on("/knock", |_| Reply::text(503, "later"));
    let daemon = site.serve();
    let id = &daemon.start_run("default/waits", json!({}));
    wait_until("the retry", || site.ok(&["runs", "show", id]).contains("Retrying      attempt 2 of knock[b] at "));
    let shown = site.ok(&["runs", "show", id]);
    assert_has(&shown, "Waiting       for a callback at hear[a]: POST ");
    assert_has(&shown, "/callback/hwc_");
    assert_has(&shown, "Waiting       at nap[c] (until ");
}

#[test]
fn a_cancelled_run_says_that_it_cleans_up_and_what_of_that_has_failed() {
    let (backend, site) = site();
    let answer = Gate::default();
    let held = answer.clone();
    backend.on("/revoke", move |request| Reply::text(if request.earlier == 0 { 500 } else { 200 }, "no").after(&held));
    let daemon = site.serve();
    let id = &daemon.start_run("default/lease", json!({}));
    daemon.wait_run(id, "paused");
    assert_has(site.ok(&["runs", "cancel", id]), "It ends once it has cleaned up.");
    assert_has(site.ok(&["runs", "show", id]), "Cleaning up   it is cancelled");
    answer.open();
    daemon.wait_run(id, "cancelled");
    let shown = site.ok(&["runs", "show", id]);
    assert_has(&shown, "Status        cancelled, and has FAILED TO CLEAN UP\n");
    assert_has(&shown, "Not cleaned   undo of grant failed at revoke: ");
    assert_has(&shown, &format!("To clean up   hookwright runs redrive {id} --cleanup\n"));

    let clean = daemon.start_run("default/lease", json!({}));
    daemon.wait_run(&clean, "paused");
    site.ok(&["runs", "cancel", &clean]);
    daemon.wait_run(&clean, "cancelled");
    let listed = site.ok(&["runs", "list", "--failed-cleanup"]);
    assert!(listed.contains(id) && listed.contains("cancelled, not cleaned") && !listed.contains(&clean), "{listed}");
    assert_has(crate::services::metrics(&daemon), "hookwright_failed_cleanups_total 1\n");
    assert_has(daemon.log(), "run has failed to clean up");

    let redriven = site.json(&["runs", "redrive", "--workflow", "default/lease", "--cleanup", "--yes"]);
    assert_eq!(redriven, json!({"done": [id], "failed": []}));
    let shown = site.ok(&["runs", "show", id, "--follow"]);
    assert_has(&shown, "✓ undo of grant: revoke completed");
    assert!(shown.ends_with("Status        cancelled\n"), "{shown}");
}

#[test]
fn a_long_map_shows_its_first_items_and_those_that_fail() {
    let (_backend, site) = site();
    let daemon = site.serve();
    let show = |unfit: fn(u32) -> bool, fails, status| {
        let input = json!({"items": Vec::from_iter((0..300).map(unfit)), "fails": fails});
        let id = daemon.start_run("default/many", input);
        daemon.wait_run(&id, status);
        (outline(&site.ok(&["runs", "show", &id])), id)
    };
    let (shown, id) = show(|item| item == 250, true, "failed");
    for line in ["✓ first[9] completed", "✓ first[250] completed", "✗ check[250] failed", "back[250]", "back[0]"]
    {
        assert_has(&shown, line);
    }
    assert_has(&shown, "  … left out: 289 more items of each\n✓ each completed\n");
    assert_has(&shown, "… left out: the undos of 289 more items of each\n● run failed\n");
    assert!(shown.lines().count() < 50, "{shown}");
    assert!(items(&site.json(&["runs", "show", &id])["events"]).len() > 1500);

    assert_has(show(|_| true, false, "completed").0, "left out: 200 more items of each, 200 with a failure");
}
