//! The wall clock, and the SDK's times as ours.

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use janitor_core::Time;
use janitor_core::ports::Clock;

#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

#[async_trait(?Send)]
impl Clock for SystemClock {
    fn now(&self) -> Time {
        Utc::now()
    }

    async fn sleep(&self, duration: TimeDelta) {
        tokio::time::sleep(duration.to_std().unwrap_or_default()).await;
    }
}

pub(crate) fn time(time: Option<aws_smithy_types::DateTime>) -> Option<Time> {
    time.and_then(|it| Time::from_timestamp(it.secs(), it.subsec_nanos()))
}
