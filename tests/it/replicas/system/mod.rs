mod bodies;
mod connections;
mod events;
mod faults;
mod lost_commit;
mod people;
mod psql;
mod setup;
mod sharing;

use crate::support::postgres::{Postgres, SHARED};
use crate::support::{Backend, Daemon, Site, sql};

const SOURCE: &str = "sources: { app: { type: event, public: true } }\n";

fn site_on(server: &Postgres, yaml: &str, backend: &Backend) -> Site {
    let site = Site::on_postgres(&server.url());
    site.configure(&format!("{SOURCE}{yaml}"), backend);
    site
}

/// They start at the same moment.
fn replicas<const N: usize>(site: &Site) -> [Daemon<'_>; N] {
    std::thread::scope(|scope| [(); N].map(|()| scope.spawn(|| site.serve())).map(|thread| thread.join().unwrap()))
}

#[track_caller]
fn query(site: &Site, statement: &str) -> Vec<String> {
    sql(site.variable("HOOKWRIGHT_STORE"), &format!("SET search_path = hookwright; {statement}")).unwrap()
}
