//! Sends a prepared request over the network, and reads its response within the limits on size and time.

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use tokio::time::{Instant, timeout_at};

use super::allowance::{FREE_BYTES, Portion};
use super::grpc::{self, GrpcError, Reading};
use super::network::transport_failure;
use super::pacer::{Pacer, Ticket, body_with};
use super::record::REFUSAL_BYTES;
use super::{HttpResponse, Network, Prepared, Response, Unread};
use crate::model::{ErrorType, Failure};

impl Network {
    /// A large answer is read only once it has a `portion`.
    pub async fn send(&self, mut request: Prepared, portion: &mut Portion, pacer: &mut impl Pacer) -> Response {
        request.json = None;
        let sent = match (self.check_literal(&request.url), request.rpc.take()) {
            (Err(denied), _) => Err(Unread::Failed(denied)),
            (_, Some(path)) => Box::pin(self.send_grpc(request, &path, portion, pacer)).await,
            (_, None) => self.send_and_follow(request, portion, pacer).await,
        };
        sent.unwrap_or_else(Response::None)
    }

    async fn send_and_follow(
        &self,
        mut request: Prepared,
        portion: &mut Portion,
        pacer: &mut impl Pacer,
    ) -> Result<Response, Unread> {
        let mut time_left = request.timeout.into();
        loop {
            let (sent, ticket) = (request.redirects_left.map(|_| request.clone()), pacer.admit().await?);
            let deadline = Instant::now() + time_left;
            let response = self.send_http(request, deadline, portion, ticket).await?;
            time_left = deadline - Instant::now();
            match sent.and_then(|sent| sent.redirected(&response)) {
                Some(next) => request = next.map_err(Unread::Failed)?,
                None => return Ok(response),
            }
        }
    }

    async fn send_http(
        &self,
        request: Prepared,
        deadline: Instant,
        portion: &mut Portion,
        ticket: Option<Ticket>,
    ) -> Result<Response, Unread> {
        let Prepared { method, url, headers, body, max_answer_bytes, reads_refusals, .. } = request;
        // The builder turns a URL's `user:password@` into an Authorization header, which the step's own replaces.
        let request = self.http.request(method.as_str().parse().unwrap_or_default(), url).headers(headers);
        let request = request.body(body_with(body, ticket));
        let mut response = timeout_at(deadline, request.send()).await.map_err(|_| Unread::TooLate)?.map_err(broken)?;
        let (status, mut body) = (response.status(), Vec::new());
        let max_bytes = if status.is_success() || reads_refusals { max_answer_bytes } else { REFUSAL_BYTES };
        let unread = if status.is_success() && response.content_length().is_some_and(|it| it > max_bytes as u64) {
            Some(Unread::TooLarge(max_bytes))
        } else {
            read(&mut response, &mut body, max_bytes, deadline, portion).await.err()
        };
        let (url, headers) = (response.url().clone(), std::mem::take(response.headers_mut()));
        Ok(Response::Http(HttpResponse { url, status, headers, body: body.into(), unread, max_bytes }.into()))
    }

    async fn send_grpc(
        &self,
        request: Prepared,
        path: &str,
        portion: &mut Portion,
        pacer: &mut impl Pacer,
    ) -> Result<Response, Unread> {
        let ticket = pacer.admit().await?;
        let deadline = Instant::now() + request.timeout.into();
        let Prepared { url, headers, body, timeout, max_answer_bytes, needs_answer, .. } = request;
        let reading = Reading { max_bytes: max_answer_bytes, is_needed: needs_answer, portion };
        let answer = timeout_at(
            deadline,
            grpc::unary(&self.grpc, &url, path, headers, (&body, ticket), timeout.into(), reading),
        );
        match answer.await.map_err(|_| Unread::TooLate)? {
            Ok(message) => Ok(Response::Message(message.map(Bytes::from))),
            // The server is told the deadline. How it gives up then differs by library, and can come before our timer.
            Err(_) if Instant::now() >= deadline => Err(Unread::TooLate),
            Err(GrpcError::Transport(error)) => Err(broken(error)),
            Err(GrpcError::TooLarge) => Err(Unread::TooLarge(max_answer_bytes)),
            Err(GrpcError::Status { http_status, message }) => {
                Err(Unread::Failed(Failure::status(http_status, message)))
            }
            Err(GrpcError::Malformed(problem)) => Err(Unread::Failed(Failure::new(ErrorType::Network, problem))),
        }
    }
}

fn broken(error: reqwest::Error) -> Unread {
    let failure = transport_failure(&error);
    if error.is_connect() { Unread::Unsent(failure) } else { Unread::Failed(failure) }
}

async fn read(
    response: &mut reqwest::Response,
    body: &mut Vec<u8>,
    max_bytes: usize,
    mut deadline: Instant,
    portion: &mut Portion,
) -> Result<(), Unread> {
    let length = response.content_length().filter(|_| !response.headers().contains_key(CONTENT_ENCODING));
    let most = length.map_or(max_bytes, |length| length.min(max_bytes as u64) as usize);
    while let Some(chunk) =
        timeout_at(deadline, response.chunk()).await.map_err(|_| Unread::TooLate)?.map_err(broken)?
    {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Err(Unread::TooLarge(max_bytes));
        }
        if length.is_some() || body.len() > FREE_BYTES {
            // The wait is not the backend's fault.
            let began = Instant::now();
            portion.reserve(most).await;
            deadline += began.elapsed();
        }
    }
    Ok(())
}
