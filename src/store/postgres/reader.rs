//! A connection that only reads, each transaction from one snapshot.

use std::sync::Arc;

use super::Server;
use super::link::{Link, Request};
use super::value::Value;
use crate::base::{Error, Result};
use crate::store::Table;
use crate::store::sql::{Cell, Connection, Row};

pub struct Reader {
    server: Arc<Server>,
    link: Option<Link>,
}

impl Reader {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, link: None }
    }
}

impl Connection for Reader {
    fn begin(&mut self) -> Result<()> {
        let begin = |link: &mut Link| link.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        self.server.with_link(&mut self.link, "reader", begin)
    }

    fn commit(&mut self) -> Result<()> {
        self.rollback();
        Ok(())
    }

    fn rollback(&mut self) {
        self.link.take_if(|link| link.script("ROLLBACK").is_err());
    }

    fn execute(&mut self, _: Table, _: &'static str, _: &[Cell]) -> Result<u64> {
        Err(Error::internal("a reader cannot write"))
    }

    fn query(
        &mut self,
        sql: &'static str,
        parameters: &[Cell],
        each: &mut dyn FnMut(&dyn Row) -> Result<bool>,
    ) -> Result<()> {
        let mut link = self.link.take().ok_or_else(|| Error::unavailable("the store's connection was lost"))?;
        let mut outcome = Ok(true);
        link.send(&[Request::new(sql, parameters.iter().map(Value::from))], &mut |_, row| {
            outcome = each(&row);
            matches!(outcome, Ok(true))
        })?;
        self.link = Some(link);
        outcome.map(drop)
    }
}
