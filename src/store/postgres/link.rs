//! One connection, used as if it blocked. Statements that are sent together cost one round trip.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::maybe_done;
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Statement};

use super::Address;
use super::dial::{describe, dial};
use super::dialect::{self, Form};
use super::value::Value;
use crate::base::{Error, Result};

/// Every statement has an index to go by. The planner is held to that, because a plan that suits an empty table is
/// kept while the table fills.
const SETTINGS: &str = "SET search_path = hookwright; SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_sort = off; SET max_parallel_workers_per_gather = 0; SET idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Request {
    pub sql: &'static str,
    pub form: Form,
    pub parameters: Vec<Value>,
}

impl Request {
    pub fn new(sql: &'static str, parameters: impl IntoIterator<Item = Value>) -> Self {
        Self { sql, form: Form::Once, parameters: parameters.into_iter().collect() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The transaction gave way to another. The connection is still good.
    Deadlock,
    /// The connection has gone, with or without what was sent on it.
    Lost,
    Other,
}

pub struct Fault {
    pub cause: Cause,
    message: String,
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else { return Self { cause: Cause::Lost, message: describe(&error) } };
        let cause = match refusal.code() {
            &SqlState::T_R_DEADLOCK_DETECTED => Cause::Deadlock,
            _ if refusal.parsed_severity() != Some(tokio_postgres::error::Severity::Error) => Cause::Lost,
            _ => Cause::Other,
        };
        // Its detail can quote a row, and so a payload.
        Self { cause, message: refusal.message().into() }
    }
}

/// Writes are sent late, so a fault cannot be laid at one run's door. It is always the store's.
impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::unavailable(format!("the store failed: {}", fault.message))
    }
}

pub type Sent<T> = std::result::Result<T, Fault>;

/// Drives a connection while its user waits.
struct Driver {
    runtime: Option<Runtime>,
    patience: Duration,
}

impl Driver {
    fn run<T>(&self, future: impl Future<Output = T>) -> T {
        let runtime = self.runtime.as_ref().expect("it is taken only when dropped");
        tokio::task::block_in_place(|| runtime.block_on(future))
    }

    fn wait<T>(&self, future: impl Future<Output = Sent<T>>) -> Sent<T> {
        let timed = async { tokio::time::timeout(self.patience, future).await };
        let message = || format!("PostgreSQL has not answered in {} s", self.patience.as_secs());
        self.run(timed).unwrap_or_else(|_| Err(Fault { cause: Cause::Lost, message: message() }))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // An ordinary drop would panic on an async thread.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub struct Link {
    client: Client,
    prepared: HashMap<(&'static str, Form), Statement>,
    takes_locks: bool,
    notifications: UnboundedReceiver<String>,
    driver: Driver,
}

impl Link {
    /// `name` is what `pg_stat_activity` shows, and `patience` bounds each wait for the server.
    pub fn connect(address: &Address, name: &str, patience: Duration) -> Result<Self> {
        let unreachable = |cause: String| Error::unavailable(format!("cannot connect to {address}: {cause}"));
        let runtime = Builder::new_current_thread().enable_all().build();
        let driver = Driver { runtime: Some(runtime.map_err(|cause| unreachable(cause.to_string()))?), patience };
        let (client, mut connection) = driver.run(dial(address, name, patience)).map_err(unreachable)?;
        let (notify, notifications) = unbounded_channel();
        let connected = driver.wait(async {
            let is_utf8 = connection.parameter("server_encoding") == Some("UTF8");
            tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                    if let AsyncMessage::Notification(notification) = message {
                        drop(notify.send(notification.payload().into()));
                    }
                }
            });
            client.batch_execute(SETTINGS).await?;
            Ok((client, is_utf8))
        });
        match connected {
            Ok((client, true)) => {
                Ok(Self { client, prepared: HashMap::new(), takes_locks: false, notifications, driver })
            }
            Ok(_) => Err(Error::invalid(format!("{address} is not a UTF8 database; create one with ENCODING 'UTF8'"))),
            Err(fault) => Err(unreachable(fault.message)),
        }
    }

    pub fn taking_locks(self) -> Self {
        Self { takes_locks: true, ..self }
    }

    /// Runs statements that have no parameters and are not worth preparing.
    pub fn script(&mut self, sql: &str) -> Sent<()> {
        self.driver.wait(async { Ok(self.client.batch_execute(sql).await?) })
    }

    /// The integers in the first row of one statement, or none if it has no row.
    pub fn numbers(&mut self, sql: &'static str, parameters: impl IntoIterator<Item = Value>) -> Sent<Vec<i64>> {
        let mut numbers = Vec::new();
        self.send(&[Request::new(sql, parameters)], &mut |_, row| {
            numbers = row.iter().filter_map(Value::integer).collect();
            false
        })?;
        Ok(numbers)
    }

    /// Calls `each` with a request's position and each of its rows, until it returns false. Returns how many rows the
    /// last request changed.
    pub fn send(&mut self, requests: &[Request], each: &mut dyn FnMut(usize, Vec<Value>) -> bool) -> Sent<u64> {
        let statements = requests.iter().map(|request| self.prepare(request.sql, request.form));
        let statements = statements.collect::<Sent<Vec<_>>>()?;
        self.driver.wait(async {
            // A request is sent when its future is first polled, so all are polled, in order, before any is awaited.
            let answers = requests.iter().zip(&statements).map(|(request, statement)| {
                let mut answer = Box::pin(maybe_done(self.client.query_raw(statement, &request.parameters)));
                answer.as_mut().now_or_never();
                answer
            });
            let (answers, mut changed): (Vec<_>, _) = (answers.collect(), 0);
            for (position, mut answer) in answers.into_iter().enumerate() {
                answer.as_mut().await;
                let mut rows = pin!(answer.as_mut().take_output().expect("it has just been awaited")?);
                let mut wants_more = true;
                while let Some(row) = rows.try_next().await? {
                    let values =
                        || (0..row.len()).map(|column| row.try_get(column)).collect::<std::result::Result<_, _>>();
                    wants_more = wants_more && each(position, values()?);
                }
                changed = rows.rows_affected().unwrap_or(0);
            }
            Ok(changed)
        })
    }

    fn prepare(&mut self, sql: &'static str, form: Form) -> Sent<Statement> {
        if let Some(statement) = self.prepared.get(&(sql, form)) {
            return Ok(statement.clone());
        }
        let once = matches!(form, Form::WriteEach(_)).then(|| self.prepare(sql, Form::Once)).transpose()?;
        let types: Vec<&str> = once.iter().flat_map(Statement::params).map(|r#type| r#type.name()).collect();
        let text = if self.takes_locks { dialect::with_locks(sql) } else { sql.into() };
        let text = dialect::translate(&text, form, &types);
        let statement = self.driver.wait(async { Ok(self.client.prepare(&text).await?) })?;
        self.prepared.insert((sql, form), statement.clone());
        Ok(statement)
    }

    /// The next notification's payload, unless none comes in `time`, which must be within the link's patience.
    pub fn listen(&mut self, time: Duration) -> Sent<Option<String>> {
        self.driver.wait(async {
            let closed = || Fault { cause: Cause::Lost, message: "the connection was closed".into() };
            let heard = tokio::time::timeout(time, self.notifications.recv()).await;
            heard.map_or(Ok(None), |payload| payload.map(Some).ok_or_else(closed))
        })
    }
}
