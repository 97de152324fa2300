//! Sees that each request of a call under a rate limit has a permit, and tells the store when it has left.

use super::dialer::SAVE_RETRY_DELAY;
use super::{Call, Permit, Writer, now};
use crate::calls::{Pacer, Ticket};

pub(super) struct Turnstile<'a> {
    writer: &'a Writer,
    /// Set if it has a rate limit.
    connection: Option<&'a str>,
    unused: Option<Pass>,
}

/// A permit that counts from when it is dropped.
struct Pass {
    writer: Writer,
    permit: Permit,
}

impl Drop for Pass {
    fn drop(&mut self) {
        let (permit, at) = (self.permit.clone(), now());
        drop(self.writer.write(move |work| work.use_permit(&permit, at)));
    }
}

impl<'a> Turnstile<'a> {
    pub fn new(writer: &'a Writer, call: &'a Call) -> Self {
        let unused = call.permit.clone().map(|permit| Pass { writer: writer.clone(), permit });
        Self { writer, connection: call.stored.lane.connection().filter(|_| unused.is_some()), unused }
    }

    async fn wait_for_permit(&mut self, connection: &str) {
        loop {
            let (name, held) = (connection.to_owned(), self.unused.as_ref().map(|pass| pass.permit.clone()));
            let (permit, again) =
                match self.writer.write(move |work| work.ask_for_permit(&name, held.as_ref())).done().await {
                    Ok(Some(granted)) => granted,
                    Ok(None) => return,
                    Err(_) => {
                        tokio::time::sleep(SAVE_RETRY_DELAY).await;
                        continue;
                    }
                };
            match &mut self.unused {
                Some(pass) => pass.permit = permit,
                None => self.unused = Some(Pass { writer: self.writer.clone(), permit }),
            }
            let Some(again) = again else { return };
            tokio::time::sleep((again - now()).into()).await;
        }
    }
}

impl Pacer for Turnstile<'_> {
    async fn admit(&mut self) -> Option<Ticket> {
        let connection = self.connection?;
        if !self.unused.as_ref().is_some_and(|pass| pass.permit.is_fresh(now())) {
            Box::pin(self.wait_for_permit(connection)).await;
        }
        self.unused.take().map(|pass| Box::new(pass) as Ticket)
    }
}
