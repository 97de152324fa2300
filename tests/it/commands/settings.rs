use super::with_shop;
use crate::support::site::finish;
use crate::support::{Daemon, Site, assert_has, assert_lacks, free_port};

#[test]
fn a_variable_beats_the_file_and_a_flag_beats_both() {
    let site = with_shop(Site::new());
    let [file, variable, flag] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    site.write("hookwright.toml", format!("\u{feff}# Saved on Windows\r\n[server]\r\nlisten = \"{file}\"\r\n"));
    let listens = |arguments: &[&str], variable: Option<&String>| {
        let mut command = site.command(arguments);
        command.envs(variable.map(|address| ("HOOKWRIGHT_SERVER__LISTEN", address)));
        Daemon::spawn(&site, command, arguments).url.replace("http://", "")
    };
    assert_eq!(listens(&["serve"], None), file);
    assert_eq!(listens(&["serve"], Some(&variable)), variable);
    assert_eq!(listens(&["serve", "--listen", &flag], Some(&variable)), flag);
}

#[test]
fn the_store_flag_beats_its_variable() {
    let site = with_shop(Site::on_sqlite().env("HOOKWRIGHT_STORE", "variable.db"));
    site.ok(&["apply", "config", "--yes", "--store", "new folder/flag.db"]);
    assert!(site.path("new folder/flag.db").exists() && !site.path("variable.db").exists());
    site.ok(&["apply", "config", "--yes"]);
    assert!(site.path("variable.db").exists() && !site.path(".hookwright").exists());
}

#[test]
fn the_store_flag_beats_a_daemon_that_a_variable_names() {
    let site = with_shop(Site::on_sqlite().env("HOOKWRIGHT_SERVER_URL", format!("http://127.0.0.1:{}", free_port())));
    assert_has(site.fails(1, &["status"]), "cannot reach a daemon");
    site.ok(&["apply", "config", "--yes", "--store", "trial.db"]);
    assert_has(site.ok(&["--store", "trial.db", "revisions", "list"]), "+3 ~0 -0");
}

#[test]
fn a_bad_setting_is_named() {
    let site = Site::new();
    let cases = [
        ("[hooks]\nhop_limt = 2", "hop_limt"),
        ("[hooks]\nhop_limit = \"many\"", "hooks.hop_limit"),
        ("[server]\nlisten = 127.0.0.1:1", "line 2"),
        ("[retention]\nretention_days = false", "retention.retention_days is not a switch"),
        ("[hooks]\nhop_limit = \"Off\"", "hooks.hop_limit is not a switch"),
        ("[sync]\npoll_interval = \"soon\"", "not a duration"),
        ("[steps]\ndeny_networks = [\"10.0.0/8\"]", "10.0.0/8"),
    ];
    for (toml, expected) in cases {
        site.write("hookwright.toml", toml);
        let said = site.fails(1, &["status"]);
        assert_has(&said, "hookwright.toml");
        assert_has(&said, expected);
    }
    site.write("other.toml", "");
    site.ok(&["status", "--settings", "other.toml"]);
    assert_has(site.fails(1, &["status", "--settings", "missing.toml"]), "missing.toml");
    let mut command = site.command(&["status", "--settings", "other.toml"]);
    let said = finish(command.env("HOOKWRIGHT_HOOKS__HOP_LIMT", "2"), b"").exits(1).stderr;
    assert_has(said, "the variable HOOKWRIGHT_HOOKS__HOP_LIMT");
}

#[test]
fn a_variable_that_is_nearly_a_setting_is_refused() {
    let site = Site::new();
    for (name, meant) in [
        ("HOOKWRIGHT_RETENTION_RETENTION_DAYS", "RETENTION__RETENTION_DAYS"),
        ("HOOKWRIGHT_RETENTION_DAYS", "RETENTION__RETENTION_DAYS"),
        ("HOOKWRIGHT_RETENTION__DAYS", "RETENTION__RETENTION_DAYS"),
        ("hookwright_retention__retention_days", "RETENTION__RETENTION_DAYS"),
        ("HOOKWRITE_RETENTION__RETENTION_DAYS", "RETENTION__RETENTION_DAYS"),
        ("HOOKWRIGHT_STEP_DENY_NETWORK", "STEPS__DENY_NETWORKS"),
        ("HOOKWRIGHT__STEPS__DENY_NETWORKS", "STEPS__DENY_NETWORKS"),
        ("HOOKWRIGHT_STEPS.DENY-NETWORKS", "STEPS__DENY_NETWORKS"),
        ("HOOKWRIGHT_DENY_NETWORKS", "STEPS__DENY_NETWORKS"),
        ("HOOKWRIGHT_HOOKS__HOP_LIMT", "HOOKS__HOP_LIMIT"),
        ("HOOKWRIGHT_LIMITS_MAX_BODY_BYTES", "LIMITS__MAX_BODY_BYTES"),
        ("HOOKWRIGHT_LOG_LEVEL", "LOG__LEVEL"),
        ("HOOKWRIGHT_SERVER__URL", "SERVER_URL"),
        ("HOOKWRIGHT_STROE", "STORE"),
        ("HOOKWRIGHT_store", "STORE"),
        ("HOOKWRIGHT_KEYS", "KEY"),
        ("HOOKWRIGHT_RETENTION", "RETENTION__RETENTION_DAYS"),
        ("HOOKWRIGHT_STEPS_DENY", "STEPS__DENY_NETWORKS"),
        ("HOOKWRIGHT_STORE_URL", "STORE"),
        ("HOOKWRIGHT_SECRETS_SLACK", "SECRET_SLACK"),
    ] {
        let said = finish(site.command(&["status"]).env(name, "hunter2"), b"").exits(1).stderr;
        assert_has(&said, &format!("the variable {name}: "));
        assert_has(&said, &format!("did you mean HOOKWRIGHT_{meant}?"));
        assert_lacks(&said, "hunter2");
    }
}

#[test]
fn variables_of_kubernetes_and_of_other_programs_are_left_alone() {
    let site = Site::new();
    let mut command = site.command(&["status"]);
    for service in ["", "_DB", "_SERVER", "_STORE", "__CANARY", "_RETENTION_RETENTION_DAYS"] {
        for (ending, value) in [
            ("SERVICE_HOST", "10.0.0.11"),
            ("SERVICE_PORT", "8888"),
            ("SERVICE_PORT_HTTP", "8888"),
            ("PORT", "tcp://10.0.0.11:8888"),
            ("PORT_8888_TCP", "tcp://10.0.0.11:8888"),
            ("PORT_8888_TCP_ADDR", "10.0.0.11"),
            ("PORT_53_UDP_PROTO", "udp"),
        ] {
            command.env(format!("HOOKWRIGHT{service}_{ending}"), value);
        }
    }
    for name in ["VERSION", "HOME", "IMAGE", "TOKEN", "SECRET_LOG_LEVEL", "TEST_SEEDS", "hooks__hop_limit"] {
        command.env(format!("HOOKWRIGHT_{name}"), "1");
    }
    finish(command.env("LOG_LEVEL", "1").env("RETENTION__RETENTION_DAYS", "x"), b"").exits(0);
    assert_has(finish(command.env("HOOKWRIGHT_SERVER__PORT", "8888"), b"").exits(1).stderr, "HOOKWRIGHT_SERVER__PORT");
}

#[test]
fn a_settings_file_inside_the_watched_folder_must_be_named() {
    let site = with_shop(Site::new());
    site.write("config/hookwright.toml", "");
    assert_has(site.fails(1, &["serve", "config", "--listen", "127.0.0.1:0"]), "config/hookwright.toml is inside");
    std::fs::rename(site.path("config/hookwright.toml"), site.path("config/daemon.toml")).unwrap();
    std::os::unix::fs::symlink("config/daemon.toml", site.path("hookwright.toml")).unwrap();
    assert_has(site.fails(1, &["serve", "config", "--listen", "127.0.0.1:0"]), "name it with --settings");
    std::fs::rename(site.path("config/daemon.toml"), site.path("hookwright.toml")).unwrap();
    assert_has(site.fails(1, &["serve", ".", "--listen", "127.0.0.1:0"]), "name it with --settings");
    site.serve_with(&[".", "--settings", "hookwright.toml"]).wait_status("a sync", |it| it["applied"]["revision"] == 1);
}

#[test]
fn an_empty_store_variable_counts_as_unset() {
    let site = with_shop(Site::on_sqlite().env("HOOKWRIGHT_STORE", ""));
    site.ok(&["apply", "config", "--yes"]);
    assert!(site.path(".hookwright/state.db").exists());
}

#[test]
fn a_command_that_the_status_suggests_names_the_same_store() {
    let site = with_shop(Site::on_sqlite());
    let _daemon = site.serve_with(&["config", "--store", "my.db"]);
    site.write("config/main.yaml", "");
    assert_has(site.ok(&["sync", "now", "--store", "my.db"]), "--allow-mass-delete --store my.db`");
}
