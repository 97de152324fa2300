//! Both workloads on a PostgreSQL server with default settings, which shares the machine.

use crate::load::Rig;
use crate::support::postgres::Postgres;
use crate::support::{Daemon, Site, sql};
use crate::workloads::{PLAIN, REALISTIC};
use crate::{median, report};

const RUNS: usize = 8_000;

pub fn measure() {
    let server = Postgres::with_files(&[("postgresql.auto.conf", "shared_preload_libraries = pg_stat_statements")]);
    for (workload, replicas) in [(&REALISTIC, 1), (&PLAIN, 1), (&PLAIN, 3)] {
        let (rig, what) = (Rig::start(), &format!("{}, replicas: {replicas}", workload.name));
        let site = workload.site(&rig, Site::on_postgres(&server.url()));
        let query = |statement: &str| sql(site.variable("HOOKWRIGHT_STORE"), statement).unwrap();
        let statements = |filter: &str| {
            query(&format!("SELECT sum(calls) FROM pg_stat_statements {filter}"))[0].parse::<f64>().unwrap()
        };

        query("CREATE EXTENSION pg_stat_statements");
        let daemons: Vec<Daemon> = (0..replicas).map(|_| site.serve()).collect();
        let daemons: Vec<&Daemon> = daemons.iter().collect();
        daemons.iter().for_each(|daemon| _ = daemon.token());

        query("SELECT pg_stat_statements_reset()");
        report(what, median([(); 3].map(|()| rig.steps_per_second(&daemons, workload, RUNS))), "steps/s");
        let steps = (3 * 3 * RUNS) as f64;
        report("  statements for each step under load", statements("") / steps, "");
        report("  steps in each commit", steps / statements("WHERE query LIKE 'INSERT INTO receipts%'"), "");

        query("SELECT pg_stat_statements_reset()");
        let alone = median([(); 201].map(|()| 3000.0 / rig.steps_per_second(&daemons, workload, 1)));
        report("  statements for each step of a lone run", statements("") / (3.0 * 201.0), "");
        report("  from a lone run's event to its third call", alone, "ms");
    }
}
