//! What must hold for every seed. A breach is a panic that names the property.
//!
//! 1. Nothing alive is ever changed.
//! 2. Every change was journalled first, which every [`Deployment`] checks.
//! 3. A teardown that only provable garbage holds finishes: with no faults, at its first attempt.
//! 4. Retries stay within three.
//! 5. A second run does nothing.
//! 6. No job is lost, and every change ends up in a notice.

use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::intake::Envelope;
use janitor_core::model::name_of;
use janitor_core::report::{Item, Status};
use janitor_sim::{Account, Deployment, Destroy, hours};

use crate::Tally;
use crate::litter::Effect;
use crate::scenario::Scenario;
use crate::site::{Fate, Site};

pub const FINISHED: &str = "teardowns that had to finish";
pub const RESCUED: &str = "runs in which no deletion was allowed to fail";
pub const SPENT_RETRIES: &str = "stacks retried three times";

pub fn check(seed: u64, is_verbose: bool) -> Tally {
    let mut run = Run { scenario: Scenario::generate(seed), seed, is_verbose, tally: Tally::new() };
    let truth = run.scenario.truth.clone();
    run.janitor().world().witness(move |aws, change| {
        assert!(truth.permits(aws, change), "seed {seed}: something alive was changed: {change:?}");
    });

    run.janitor().settle();
    run.check_rescue_in_flight();

    // Lost events stay lost: the patrol alone must finish the stacks.
    run.janitor().world().heal();
    run.recover();
    run.check_teardowns(|site| site.cluster_stack().is_some());

    // Terraform has no patrol to fall back on, so now the lost events come, very late.
    let changes = run.janitor().world().changes().len();
    run.deliver_everything_again();
    run.recover();
    run.check_teardowns(|site| site.cluster_stack().is_none());

    let has_findings_changed = run.janitor().world().changes().len() > changes;
    run.check_second_run(has_findings_changed);
    run.check_no_job_is_lost();
    run.check_retries();
    std::mem::take(&mut run.tally)
}

struct Run {
    scenario: Scenario,
    seed: u64,
    is_verbose: bool,
    tally: Tally,
}

impl Run {
    fn janitor(&mut self) -> &mut Deployment {
        &mut self.scenario.janitor
    }

    fn count(&mut self, name: &'static str, count: usize) {
        *self.tally.entry(name).or_default() += count;
    }

    /// The teardowns that nothing should stop.
    fn due(&self) -> impl Iterator<Item = &Site> {
        let sites = self.scenario.sites.iter();
        sites.filter(|(site, effect)| site.fate != Fate::Lives && *effect != Effect::Stops).map(|(site, _)| site)
    }

    /// The patrol comes round, and people run their tools again. Twice, since eksctl has two stacks.
    fn recover(&mut self) {
        for _ in 0..2 {
            let aws = self.scenario.janitor.account();
            let unfinished = self.due().filter(|site| !site.is_torn_down(&aws)).cloned().collect_vec();
            drop(aws);
            self.janitor().account().after(hours(1), Account::patrol);
            self.janitor().settle();
            if unfinished.is_empty() {
                return;
            }
            unfinished.iter().for_each(|site| site.tear_down(&mut self.janitor().account()));
            self.janitor().settle();
        }
    }

    fn deliver_everything_again(&mut self) {
        let Scenario { janitor, missed, .. } = &self.scenario;
        // One of each kind for each subject is enough to open every job that any of them would.
        let subject = |Envelope { source, detail_type, detail, .. }: &&Envelope| match source.as_str() {
            "aws.cloudformation" => {
                format!("{detail_type} {} {}", detail["stack-id"], detail["status-details"]["status"])
            }
            _ => detail.to_string(),
        };
        let events = missed.iter().chain(janitor.events()).unique_by(subject).cloned().collect_vec();
        janitor.account().events.extend(events);
        self.janitor().settle();
    }

    fn check_rescue_in_flight(&mut self) {
        let Scenario { janitor, sites, is_calm, .. } = &self.scenario;
        if !is_calm || sites.iter().any(|(_, effect)| *effect != Effect::None) {
            return;
        }
        let aws = janitor.account();
        let has_failed = aws.history.iter().any(|moment| moment.text.ends_with("DELETE_FAILED"))
            || aws.destroys().contains(&Destroy::Failed);
        drop(aws);
        assert!(!has_failed, "seed {}: a deletion failed that could have been rescued in flight", self.seed);
        self.count(RESCUED, 1);
    }

    fn check_teardowns(&mut self, chosen: impl Fn(&Site) -> bool) {
        let aws = self.scenario.janitor.account();
        let (finished, stuck): (Vec<_>, Vec<_>) =
            self.due().filter(|it| chosen(it)).partition(|it| it.is_torn_down(&aws));
        let finished = finished.len();
        drop(aws);
        assert!(stuck.is_empty(), "seed {}: only garbage held a teardown, and it did not finish: {stuck:?}", self.seed);
        self.count(FINISHED, finished);
    }

    /// A job that closed before another's removal has news when it looks again.
    fn check_second_run(&mut self, may_have_news: bool) {
        let done = |janitor: &Deployment| (janitor.world().changes().len(), janitor.services().reports.borrow().len());
        let (changes, notices) = done(self.janitor());
        self.janitor().account().note("simulation", "the second run begins");
        self.deliver_everything_again();
        let (changes_now, notices_now) = done(self.janitor());
        assert!(changes_now == changes, "seed {}: a second run made a change", self.seed);
        assert!(notices_now == notices || may_have_news, "seed {}: a second run sent a notice", self.seed);
    }

    /// One that never had a look has nothing to tell: its only event failed, and was out of date when it came again.
    fn check_no_job_is_lost(&mut self) {
        let jobs = self.janitor().jobs();
        let lost = jobs.iter().filter(|job| job.open && job.work.looked_at.is_some()).collect_vec();
        assert!(lost.is_empty(), "seed {}: jobs were left open: {lost:?}", self.seed);
        let told: BTreeSet<_> =
            self.janitor().reports().into_iter().flat_map(|it| it.items).filter(is_deed).map(|it| it.id).collect();
        for change in self.scenario.janitor.world().changes().iter().filter(|change| change.error.is_none()) {
            let is_told = told.contains(&change.id) || told.contains(name_of(&change.id));
            assert!(is_told, "seed {}: no notice tells of {change:?}", self.seed);
        }
    }

    fn check_retries(&mut self) {
        let world = self.janitor().world().clone();
        let (changes, calls) = (world.changes(), world.calls().len());
        for (id, retries) in changes.iter().filter(|change| change.token.is_some()).counts_by(|change| &change.id) {
            assert!(retries <= 3, "seed {}: {id} was retried {retries} times", self.seed);
            self.count(SPENT_RETRIES, usize::from(retries == 3));
        }
        changes.iter().for_each(|change| self.count(change.action, 1));
        self.count("calls", calls);
    }
}

fn is_deed(item: &Item) -> bool {
    matches!(item.status, Status::Removed | Status::Detached | Status::Retried)
}

/// On drop, so that a run which panics is shown too.
impl Drop for Run {
    fn drop(&mut self) {
        let Scenario { janitor, sites, chaos, .. } = &self.scenario;
        if self.is_verbose {
            println!("{chaos:?}\n{}\n", sites.iter().map(|site| format!("{site:?}")).join("\n"));
            janitor.account().history.iter().for_each(|it| println!("{:6} {:14} {}", it.seconds, it.actor, it.text));
            janitor.reports().iter().for_each(|report| println!("\n{report}"));
        }
    }
}
