//! One region of an account: its resources, and what AWS's services will do to them next.

mod bus;
mod cloudformation;
mod deletion;
mod ec2;
mod eks;
mod eksctl;
mod elb;
mod iam;
mod resources;
mod terraform;

use std::collections::BTreeMap;

pub use bus::Caller;
use chrono::TimeDelta;
pub(crate) use cloudformation::{Deployed, LAST_STAGE, Member, stage_of};
use janitor_core::Time;
use janitor_core::error::{CloudError, CloudResult, ErrorKind};
use janitor_core::intake::Envelope;
use janitor_core::ports::ClusterDeletion;
pub use resources::Resources;
use serde::Serialize;
pub use terraform::Destroy;

pub const ACCOUNT_ID: &str = "111122223333";
pub const HOME_REGION: &str = "eu-west-1";
pub const JANITOR_ROLE: &str = "eks-janitor-sweeper";

/// 2026-03-02 09:00 UTC.
const START: Time = Time::from_timestamp(1_772_442_000, 0).unwrap();

/// Something that happened, in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Moment {
    /// Since the account was made.
    pub seconds: i64,
    pub actor: String,
    pub text: String,
}

type Step = Box<dyn FnOnce(&mut Account)>;

pub struct Account {
    pub region: String,
    pub has: Resources,
    /// Sent, and not yet taken by a deployment.
    pub events: Vec<Envelope>,
    pub history: Vec<Moment>,
    /// What Terraform and eksctl have printed, and no guard has read yet.
    pub printed: String,
    /// The organisation denies every read in this region.
    pub is_forbidden: bool,
    /// Without one, no call becomes an event.
    pub has_trail: bool,
    /// As CloudTrail's event history has them, with a trail or without.
    pub(crate) cluster_deletions: Vec<ClusterDeletion>,
    now: Time,
    /// Steps that are due at the same time keep their order.
    agenda: BTreeMap<(Time, u64), Step>,
    steps_planned: u64,
    events_sent: u64,
    ids_issued: u64,
    destroys: Vec<Destroy>,
}

impl Default for Account {
    fn default() -> Self {
        Self::new()
    }
}

impl Account {
    pub fn new() -> Self {
        Self::in_region(HOME_REGION)
    }

    pub fn in_region(region: &str) -> Self {
        Self {
            region: region.into(),
            has: Resources::default(),
            events: Vec::new(),
            history: Vec::new(),
            printed: String::new(),
            is_forbidden: false,
            has_trail: true,
            cluster_deletions: Vec::new(),
            now: START,
            agenda: BTreeMap::new(),
            steps_planned: 0,
            events_sent: 0,
            // Apart from other regions' ids.
            ids_issued: region.bytes().map(u64::from).sum::<u64>() << 32,
            destroys: Vec::new(),
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Has `step` happen later.
    pub fn after(&mut self, delay: TimeDelta, step: impl FnOnce(&mut Self) + 'static) {
        self.steps_planned += 1;
        self.agenda.insert((self.now + delay, self.steps_planned), Box::new(step));
    }

    /// Lets time pass with no janitor. In a [`crate::World`], use that world's clock instead.
    pub fn wait(&mut self, duration: TimeDelta) {
        self.advance_to(self.now + duration);
    }

    /// Lets time pass with no janitor, for as long as `condition` holds and anything is left to happen.
    pub fn wait_while(&mut self, condition: impl Fn(&Self) -> bool) {
        while let Some(time) = self.next_step_at().filter(|_| condition(self)) {
            self.advance_to(time);
        }
    }

    /// Adds to the history.
    pub fn note(&mut self, actor: &str, text: impl Into<String>) {
        self.history.push(Moment { seconds: (self.now - START).num_seconds(), actor: actor.into(), text: text.into() });
    }

    pub fn print(&mut self, line: &str) {
        self.printed.extend([line, "\n"]);
    }

    pub(crate) fn next_step_at(&self) -> Option<Time> {
        self.agenda.first_key_value().map(|((time, _), _)| *time)
    }

    pub(crate) fn advance_to(&mut self, time: Time) {
        while let Some(due) = self.agenda.first_entry().filter(|entry| entry.key().0 <= time) {
            let ((at, _), step) = due.remove_entry();
            self.now = at;
            step(self);
        }
        self.now = time;
    }

    /// Scrambled, so that the order of ids says nothing about the order of making, as in AWS.
    pub(crate) fn new_hex(&mut self) -> String {
        self.ids_issued += 1;
        format!("{:016x}", self.ids_issued.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub(crate) fn new_id(&mut self, prefix: &str) -> String {
        format!("{prefix}-0{}", self.new_hex())
    }

    /// In the range that every VPC here has.
    pub(crate) fn new_address(&self) -> std::net::IpAddr {
        let [.., third, fourth] = self.ids_issued.to_be_bytes();
        [10, 0, third, fourth].into()
    }

    pub(crate) fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:aws:{service}:{}:{ACCOUNT_ID}:{resource}", self.region)
    }
}

/// An API call, by its IAM name, that is about to be answered.
#[derive(Clone, Copy)]
struct Api(&'static str);

impl Api {
    fn found<T>(self, thing: Option<T>, code: &str) -> CloudResult<T> {
        thing.ok_or_else(|| CloudError::new(ErrorKind::Gone, self.0, code, "it does not exist"))
    }

    fn in_use_if(self, condition: bool, code: &str, message: &str) -> CloudResult<()> {
        if condition { Err(CloudError::new(ErrorKind::InUse, self.0, code, message)) } else { Ok(()) }
    }

    fn refuse_if(self, condition: bool, code: &str, message: &str) -> CloudResult<()> {
        if condition { Err(CloudError::new(ErrorKind::Refused, self.0, code, message)) } else { Ok(()) }
    }
}
