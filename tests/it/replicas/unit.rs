//! The shipped systemd unit, started as systemd would start it.

use crate::support::site::{REPOSITORY, finish};
use crate::support::{Daemon, Site, assert_has, free_port};

/// The unit's command in the site's folder, where `file` holds what its `EnvironmentFile` sets.
fn service(site: &Site, file: &[(&str, &str)]) -> std::process::Command {
    let unit = std::fs::read_to_string(format!("{REPOSITORY}/packaging/hookwright.service")).unwrap();
    let unit = unit.replace("/var/lib/hookwright/", "state/").replace("/etc/hookwright/", "etc/");
    let values = |key| unit.lines().filter_map(move |line| line.strip_prefix(key));
    site.write("etc/hookwright.toml", "[server]\nlisten = '127.0.0.1:0'");
    site.write("config/main.yaml", "sources: { app: { type: event } }");
    let line = values("ExecStart=").next().unwrap().replace("$SOURCE", "config");
    let mut command = site.command(&line.split(' ').skip(1).collect::<Vec<_>>());
    // The file overrides `Environment=`, in whichever order the two are written.
    command.envs(values("Environment=").map(|pair| pair.split_once('=').unwrap())).envs(file.iter().copied());
    command
}

#[test]
fn the_unit_serves_the_store_that_its_environment_file_names_or_else_its_own() {
    let (site, port) = (Site::on_sqlite(), free_port());
    drop(Daemon::spawn(&site, service(&site, &[("HOOKWRIGHT_STORE", "named.db")]), &[]));
    assert!(site.path("named.db").exists() && !site.path("state/state.db").exists());

    let database = format!("postgres://127.0.0.1:{port}/work");
    let failed = finish(&mut service(&site, &[("HOOKWRIGHT_STORE", &database)]), b"").exits(1);
    assert_has(failed.stderr, &format!("cannot connect to {database}"));

    drop(Daemon::spawn(&site, service(&site, &[]), &[]));
    assert!(site.path("state/state.db").exists());
}
