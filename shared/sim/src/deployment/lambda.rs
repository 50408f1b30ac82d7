//! The two functions, run as Lambda runs them: killed at their timeout, and given their input again if they fail.

use std::rc::Rc;
use std::task::Poll;

use chrono::TimeDelta;
use futures::future::{LocalBoxFuture, poll_fn};
use janitor_core::dispatch::Dispatcher;
use janitor_core::engine::{Engine, Invocation};
use janitor_core::error::CloudResult;
use janitor_core::intake::{Coverage, Envelope, Handled, Intake};
use janitor_core::job::record::JobMessage;
use janitor_core::ports::Clock;
use janitor_core::report::RunFlags;
use janitor_core::settings::Settings;

use super::Services;
use crate::{ACCOUNT_ID, World, minutes, seconds};

// As in `infra/template.yaml`.
pub const SWEEPER_TIMEOUT: TimeDelta = seconds(90);
const INTAKE_TIMEOUT: TimeDelta = seconds(60);
const VISIBILITY_TIMEOUT: TimeDelta = seconds(540);
const MAX_RECEIVES: usize = 8;

pub(super) struct Functions {
    pub world: World,
    pub services: Rc<Services>,
    pub settings: Settings,
    pub coverage: Coverage,
}

impl Functions {
    fn jobs(&self) -> Dispatcher<'_> {
        Dispatcher { store: &*self.services, queue: &*self.services, clock: &self.world }
    }

    pub async fn intake(&self, event: &Envelope) -> CloudResult<Handled> {
        Intake { stacks: &self.world, jobs: self.jobs(), coverage: &self.coverage }.handle(event, &|_| {}).await
    }

    /// An asynchronous invocation is tried three times.
    pub async fn deliver_event(&self, event: &Envelope, delay: TimeDelta) {
        for delay in [delay, minutes(1), minutes(2)] {
            self.world.sleep(delay).await;
            if self.succeeds(INTAKE_TIMEOUT, Box::pin(self.intake(event))).await {
                return;
            }
        }
    }

    /// `number` is unique among all messages.
    pub async fn deliver_message(&self, job_message: JobMessage, delay: TimeDelta, number: u64) {
        let engine = Engine {
            clouds: &self.world,
            jobs: self.jobs(),
            notifier: &*self.services,
            supervisor: None,
            flags: &RunFlags::default(),
            account: ACCOUNT_ID,
            settings: &self.settings,
        };
        self.world.sleep(delay).await;
        for receive in 1..=MAX_RECEIVES {
            let (id, received_at) = (format!("invocation-{number}-{receive}"), self.world.now());
            let invocation = Invocation { id: &id, deadline: Some(received_at + SWEEPER_TIMEOUT) };
            if self.succeeds(SWEEPER_TIMEOUT, Box::pin(engine.sweep(&job_message, invocation))).await {
                return;
            }
            self.world.sleep(received_at + VISIBILITY_TIMEOUT - self.world.now()).await;
        }
        self.services.dead_letters.borrow_mut().push(job_message);
    }

    /// A function that is killed is dropped where it stands, so none of its error handling runs.
    pub async fn succeeds<T>(&self, timeout: TimeDelta, mut handler: LocalBoxFuture<'_, CloudResult<T>>) -> bool {
        let mut deadline = self.world.sleep(timeout);
        poll_fn(|context| {
            if deadline.as_mut().poll(context).is_ready() {
                return Poll::Ready(false);
            }
            let progress = handler.as_mut().poll(context);
            if self.world.take_kill() { Poll::Ready(false) } else { progress.map(|answer| answer.is_ok()) }
        })
        .await
    }
}
