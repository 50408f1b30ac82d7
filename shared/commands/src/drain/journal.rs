//! Makes the changes that the gate allows. Each is first put on record, with its object's manifest.

use futures::{StreamExt, stream};
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::job::journal::{CallResult, Entry, Page};
use janitor_core::job::record::{Job, LastNotice};
use janitor_core::model::ClusterName;
use janitor_core::report::{Item, Outcome, Status};
use janitor_core::target::{JobKey, Target};

use super::connection::Connection;
use super::gate::{Change, Verb};
use super::port::{KubeError, KubeResult};
use crate::failure::Failure;

const CHANGES_AT_ONCE: usize = 16;

/// The names under which a drain and a lifting of the fence are recorded.
pub(super) const DRAIN: &str = "drain";
pub(super) const LIFT: &str = "lift";
/// The code of an object that a drain has deleted.
pub(super) const DRAINED: &str = "drained";

pub(super) fn family_of_drains(region: &str, cluster: &ClusterName) -> String {
    format!("{region}/drain/{cluster}")
}

pub(super) struct Journal<'a> {
    connection: &'a Connection<'a>,
    job: Job,
    pages: u64,
    /// The changes that were made, or may have been.
    pub made: Vec<Item>,
}

impl<'a> Journal<'a> {
    /// `name` is [`DRAIN`] or [`LIFT`]. They are recorded apart, because one run of `guard` may do both.
    pub fn new(connection: &'a Connection<'a>, name: &str) -> Self {
        let (context, cluster) = (connection.context, &connection.cluster.name);
        let key = JobKey { family: family_of_drains(&context.region, cluster), member: name.into() };
        let job = Job { open: true, ..Job::new(&key, &context.region, &Target::named_cluster(cluster), context.now()) };
        Self { connection, job, pages: 0, made: Vec::new() }
    }

    /// Makes the changes, and returns each one's answer. No call is begun once `may_go_on` returns false, and such a
    /// change has no answer.
    pub async fn apply(
        &mut self,
        changes: &[Change],
        may_go_on: &dyn Fn(Time) -> bool,
    ) -> Result<Vec<Option<KubeResult<()>>>, Failure> {
        let (context, server) = (self.connection.context, self.connection.server().await?);
        let entry = |it: &Change| Entry::new(self.item(it), CallResult::Unconfirmed, it.object().manifest());
        let mut page = Page::new(self.pages, context.now(), changes.iter().map(entry).collect());
        (self.pages, self.job.updated_at) = (self.pages + 1, page.at);
        context.records.own.write_job(&self.job)?;
        context.records.own.write_page(&self.job.key, &page)?;
        let calls =
            changes.iter().map(async |it| if may_go_on(context.now()) { Some(server.apply(it).await) } else { None });
        let answers: Vec<_> = stream::iter(calls).buffered(CHANGES_AT_ONCE).collect().await;
        for (entry, answer) in page.entries.iter_mut().zip(&answers) {
            entry.result = match answer {
                Some(Ok(())) => CallResult::Done,
                Some(Err(KubeError::Unreachable(_))) => CallResult::Unconfirmed,
                Some(Err(KubeError::Refused(cause) | KubeError::Forbidden(cause) | KubeError::Unauthorised(cause))) => {
                    CallResult::Refused(cause.clone())
                }
                Some(Err(KubeError::Outdated(_) | KubeError::Busy(_))) | None => CallResult::NotMade,
            };
        }
        self.made.extend(page.entries.iter().filter(|it| it.result.may_have_changed()).map(|it| it.item.clone()));
        context.records.own.write_page(&self.job.key, &page)?;
        Ok(answers)
    }

    /// Closes the record. A drain that changed nothing leaves none. A lifting always does, because the next lifting
    /// restores only what was drained after it.
    pub fn close(&mut self, outcome: Outcome, headline: &str) -> Result<(), Failure> {
        let context = self.connection.context;
        (self.job.open, self.job.updated_at) = (false, context.now());
        self.job.work.last_notice = Some(LastNotice { at: context.now(), outcome, headline: headline.into() });
        if self.pages > 0 || self.job.key.member == LIFT {
            context.records.own.write_job(&self.job)?;
        }
        Ok(())
    }

    fn item(&self, change: &Change) -> Item {
        let object = change.object();
        let item = match change.verb() {
            Verb::Create => object.item(Status::Changed, "fenced", "added, so that nothing puts back what is drained"),
            Verb::Delete if object.name() == super::fence::NAME => object.item(Status::Removed, "fence-lifted", ""),
            Verb::Delete => object.item(Status::Removed, DRAINED, ""),
            Verb::Strip(left) => {
                let stripped = object.finalizers().filter(|it| !left.iter().any(|left| left == it)).join(", ");
                object.item(
                    Status::Changed,
                    "finalizer-stripped",
                    format!("its controller is dead, so {stripped} was taken off"),
                )
            }
        };
        Item { cluster: Some(self.connection.cluster.name.clone()), ..item }
    }
}
