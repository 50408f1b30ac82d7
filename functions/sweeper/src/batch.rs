//! Hands each message of an SQS batch to the engine, and says which must be delivered again.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use chrono::TimeDelta;
use janitor_aws::SqsQueue;
use janitor_core::Time;
use janitor_core::engine::{Engine, Invocation};
use janitor_core::job::record::JobMessage;
use janitor_core::job::stored::{self, FormatError};
use lambda_runtime::LambdaEvent;
use serde_json::Value;
use uuid::Uuid;

use crate::metrics::Metrics;

/// The wait before a failed message's second delivery. It triples each time, to ride out an outage.
const FIRST_REDELIVERY: TimeDelta = TimeDelta::seconds(10);

pub struct Sweeper<'a> {
    pub engine: Engine<'a>,
    pub queue: &'a SqsQueue,
    pub metrics: &'a Metrics,
}

impl Sweeper<'_> {
    pub async fn handle(&self, event: LambdaEvent<Value>) -> SqsBatchResponse {
        let deadline = Time::from(event.context.deadline());
        let batch = serde_json::from_value::<SqsEvent>(event.payload)
            .inspect_err(|cause| tracing::warn!(%cause, "ignored an event that is no SQS batch"));
        let mut response = SqsBatchResponse::default();
        for message in batch.map(|batch| batch.records).unwrap_or_default() {
            if !self.is_done_with(&message, deadline).await {
                response.add_failure(message.message_id.unwrap_or_default());
            }
        }
        response
    }

    async fn is_done_with(&self, message: &SqsMessage, deadline: Time) -> bool {
        let job_message: JobMessage = match stored::open(message.body.as_deref().unwrap_or_default()) {
            Ok(job_message) => job_message,
            Err(cause) => {
                tracing::warn!(id = message.message_id, %cause, "the message is not a job's, or is not in a format that this release can read");
                // A newer release wrote it and can read it, so it is kept, at last among the dead letters.
                return !matches!(cause, FormatError::Newer { .. });
            }
        };
        let invocation = Invocation { id: &Uuid::new_v4().to_string(), deadline: Some(deadline) };
        match self.engine.sweep(&job_message, invocation).await {
            Ok(turn) => {
                self.metrics.record(&turn);
                true
            }
            Err(error) => {
                tracing::error!(key = %job_message.key, %error, "the message must be delivered again");
                self.metrics.record_failure();
                self.redeliver_soon(message).await;
                false
            }
        }
    }

    /// The visibility timeout would spend most of the 15 minutes for which a deletion can still be rescued.
    async fn redeliver_soon(&self, message: &SqsMessage) {
        let deliveries = message.attributes.get("ApproximateReceiveCount").and_then(|it| it.parse().ok());
        let delay = FIRST_REDELIVERY * 3_i32.pow(deliveries.unwrap_or(1_u32).clamp(1, 4) - 1);
        if let Err(error) = self.queue.redeliver(message.receipt_handle.as_deref().unwrap_or_default(), delay).await {
            tracing::warn!(%error, "the message comes back after the queue's visibility timeout");
        }
    }
}
