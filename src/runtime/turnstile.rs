//! Sees that each request of a call under a rate limit has a permit, and tells the store when it has left.

use std::time::Duration;

use tokio::sync::oneshot;

use super::pacing::{RENEWAL, Ruling, provisional};
use super::{Call, Permit, Writer, now};
use crate::base::Time;
use crate::calls::{Pacer, Ticket, Unwanted};

pub(super) const SAVE_RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Turnstile<'a> {
    writer: &'a Writer,
    /// Set if it has a rate limit.
    call: Option<&'a Call>,
    unused: Option<Pass>,
}

/// A permit that counts from when it is dropped.
struct Pass {
    writer: Writer,
    permit: Permit,
}

impl Pass {
    fn date(&self, at: Time) {
        let permit = self.permit.clone();
        drop(self.writer.write(move |work| work.use_permit(&permit, at)));
    }

    /// Connecting can take longer than a permit is dated ahead.
    fn into_ticket(self) -> Ticket {
        let (ticket, mut has_left) = oneshot::channel::<()>();
        tokio::spawn(async move {
            while tokio::time::timeout(RENEWAL.into(), &mut has_left).await.is_err() {
                self.date(provisional(now()));
            }
        });
        Box::new(ticket)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.date(now());
    }
}

impl<'a> Turnstile<'a> {
    pub fn new(writer: &'a Writer, call: &'a Call) -> Self {
        let unused = call.permit.clone().map(|permit| Pass { writer: writer.clone(), permit });
        Self { writer, call: unused.is_some().then_some(call), unused }
    }

    async fn wait_for_permit(&mut self, call: &Call) -> Result<(), Unwanted> {
        loop {
            let (call, held) = (call.stored.clone(), self.unused.as_ref().map(|pass| pass.permit.clone()));
            let (permit, again) =
                match self.writer.write(move |work| work.ask_for_permit(&call, held.as_ref())).done().await {
                    Ok(Ruling::Permit(permit, again)) => (permit, again),
                    Ok(Ruling::NoLimit) => return Ok(()),
                    Ok(Ruling::Unwanted) => return Err(Unwanted),
                    Err(_) => {
                        tokio::time::sleep(SAVE_RETRY_DELAY).await;
                        continue;
                    }
                };
            match &mut self.unused {
                Some(pass) => pass.permit = permit,
                None => self.unused = Some(Pass { writer: self.writer.clone(), permit }),
            }
            let Some(again) = again else { return Ok(()) };
            tokio::time::sleep((again - now()).into()).await;
        }
    }
}

impl Pacer for Turnstile<'_> {
    async fn admit(&mut self) -> Result<Option<Ticket>, Unwanted> {
        let Some(call) = self.call else { return Ok(None) };
        if !self.unused.as_ref().is_some_and(|pass| pass.permit.is_fresh(now())) {
            Box::pin(self.wait_for_permit(call)).await?;
        }
        Ok(self.unused.take().map(Pass::into_ticket))
    }
}
