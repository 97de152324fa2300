//! One attempt at a `grpc` step: JSON to a message and back, by the step's own method or by qhook's.

use http::HeaderMap;
use prost::Message;
use url::Url;

use super::answer::{too_large, unfit};
use super::grpc::{self, GrpcError, Reading};
use super::network::transport_failure;
use super::{Call, Network};
use crate::base::Json;
use crate::engine::Trigger;
use crate::model::proto::qhook;
use crate::model::{ErrorType, Failure};

impl Network {
    pub(super) async fn call_grpc(
        &self,
        call: &Call,
        url: &Url,
        headers: HeaderMap,
        json: Option<String>,
        limit: usize,
    ) -> Result<Option<Json>, Failure> {
        let rpc = call.step().compiled_rpc().map(|rpc| rpc.as_ref().map_err(Failure::data)).transpose()?;
        let (path, message) = match rpc {
            Some(rpc) => (rpc.path(), rpc.encode(json.as_deref().unwrap_or("{}")).map_err(Failure::data)?),
            None => (qhook::PATH, qhook_request(call, json.unwrap_or_default()).encode_to_vec()),
        };
        // qhook's answer says whether the call succeeded, so it is always needed.
        let reading = Reading { max_bytes: limit, is_needed: rpc.is_none() || !call.discards_answer() };
        let timeout = call.step().attempt_timeout().into();
        let answer = grpc::unary(&self.grpc, url, path, headers, &message, timeout, reading).await;
        let answer = answer.map_err(|error| match error {
            GrpcError::Transport(error) => transport_failure(&error),
            GrpcError::Status { http_status, message } => Failure::status(http_status, message),
            GrpcError::TooLarge => too_large(limit),
            GrpcError::Malformed(problem) => Failure::new(ErrorType::Network, problem),
        })?;
        let Some(answer) = answer else { return Ok(None) };
        let Some(rpc) = rpc else { return qhook_result(&answer).map(Some) };
        let json = rpc.decode(&answer).map_err(Failure::data);
        let json = json.and_then(|json| Json::parse(json.as_bytes(), self.limits.max_depth).map_err(unfit));
        if reading.is_needed { json.map(Some) } else { Ok(json.ok()) }
    }
}

fn qhook_request(call: &Call, payload: String) -> qhook::Request {
    let run = &call.run;
    let event_id = if let Trigger::Event { id, .. } = run.state.trigger { id } else { run.id };
    let metadata = [
        ("run_id", run.id.to_string()),
        ("step", call.step().name.to_string()),
        ("idempotency_key", call.idempotency_key()),
    ];
    qhook::Request {
        event_id: event_id.to_string(),
        event_type: run.state.origin.event_type.clone().unwrap_or_default(),
        handler: run.workflow.parts().1.into(),
        payload,
        metadata: metadata.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        attempt: call.stored.attempt.try_into().unwrap_or(i32::MAX),
    }
}

fn qhook_result(answer: &[u8]) -> Result<Json, Failure> {
    match qhook::Response::decode(answer) {
        Ok(qhook::Response { success: true, message }) => {
            Ok(serde_json::json!({"success": true, "message": message}).into())
        }
        Ok(qhook::Response { message, .. }) => {
            Err(Failure::status(500, format!("the receiver answered success: false: {message}")))
        }
        Err(error) => Err(unfit(error)),
    }
}
