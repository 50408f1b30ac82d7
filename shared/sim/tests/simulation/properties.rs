//! What must hold for every seed. A breach is a panic that names the property.
//!
//! 1. Nothing alive or shielded is ever changed, by any job, request or command.
//! 2. Every change was journalled first, which every [`Deployment`] checks.
//! 3. A teardown that only provable garbage holds finishes: with no faults, without a person.
//! 4. Retries stay within three.
//! 5. A second run does nothing.
//! 6. No job is lost, and every change ends up in a notice.
//! 7. No cluster goes that was `ACTIVE` when its deletion was given up.
//! 8. A tenant that is alive at the end has lost nothing to a change or a retry of the janitor's.

use std::collections::BTreeSet;

use itertools::Itertools;
use janitor_core::intake::Envelope;
use janitor_core::model::{DELETE_FAILED, name_of};
use janitor_core::report::{Item, Status};
use janitor_core::target::Target;
use janitor_sim::{Account, Deployment, Destroy, hours};

use crate::litter::Effect;
use crate::scenario::Scenario;
use crate::site::{Fate, Site};
use crate::{Tally, operator};

pub const FINISHED: &str = "teardowns that had to finish";
pub const RESCUED: &str = "runs in which no deletion was allowed to fail";
pub const RESCUED_WITHOUT_STACK: &str = "of those, with a destroy that GuardDuty or a rule was in the way of";
pub const BY_COMMAND: &str = "changes by an operator's command";
pub const SPARED: &str = "clusters that outlived a deletion which was given up";
pub const TENANTS: &str = "tenants that stayed, and lost nothing";
pub const VETOED: &str = "things that a notice says a veto kept";
pub const SPENT_RETRIES: &str = "stacks retried three times";

pub fn check(seed: u64, is_verbose: bool) -> Tally {
    let mut run = Run { scenario: Scenario::generate(seed), seed, is_verbose, tally: Tally::new() };
    let (truth, tenants) = (run.scenario.truth.clone(), run.scenario.tenants.clone());
    run.janitor().world().witness(move |aws, change| {
        assert_eq!(tenants.witness(aws, change), None, "seed {seed}: a tenant lost something to {change:?}");
        assert!(truth.permits(aws, change), "seed {seed}: something alive or shielded was changed: {change:?}");
    });

    run.janitor().settle();
    run.check_rescue_in_flight();
    run.check_no_stack_needs_a_person();

    // Lost events stay lost: the patrol and the notices' commands must finish the stacks.
    run.janitor().world().heal();
    run.recover();
    run.check_teardowns(|site| site.cluster_stack().is_some());

    // Terraform has no patrol to fall back on, so now the lost events come, very late. That and the second run are most
    // of a seed's cost, so a seed that has no need of them takes its turn.
    let (changes, has_its_turn) = (run.janitor().world().changes().len(), seed.is_multiple_of(10));
    if has_its_turn || run.needs_lost_events() {
        run.deliver_everything_again();
        run.recover();
    }
    run.check_teardowns(Site::is_terraforms);
    if has_its_turn {
        let has_findings_changed = run.janitor().world().changes().len() > changes;
        run.check_second_run(has_findings_changed);
    }
    run.check_no_job_is_lost();
    run.check_retries();
    run.check_tenants();
    if let Some(cluster) = run.scenario.spared.clone() {
        assert!(
            cluster.is_active(&run.janitor().account()),
            "seed {seed}: a cluster went after its deletion was given up"
        );
        run.count(SPARED, 1);
    }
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

    /// A destroy is still stuck, or a message or a dry run's request has failed so often that it is a dead letter.
    fn needs_lost_events(&self) -> bool {
        let janitor = &self.scenario.janitor;
        self.due().any(|site| !site.is_torn_down(&janitor.account()))
            || !janitor.services().dead_letters.borrow().is_empty()
            || janitor.jobs().iter().any(|job| job.open && job.dry_run)
    }

    /// After faults the janitor may have handed a deletion back, or spent its retries. The notice then gives this command.
    fn finish_failed_stacks_by_command(&mut self, site: &Site) {
        let Scenario { janitor, settings, .. } = &self.scenario;
        for stack in site.stacks() {
            if janitor.account().stack_status(stack) == DELETE_FAILED {
                janitor.fix(hours(0), Target::Stack { id: stack.clone().into() }, settings.clone());
            }
        }
        self.janitor().settle();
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
            unfinished.iter().for_each(|site| self.finish_failed_stacks_by_command(site));
            for site in unfinished.iter().filter(|it| it.needs_doom.get() && it.fate == Fate::Ends) {
                if site.cluster.is_over(&self.scenario.janitor.account()) {
                    operator::say_that_the_rest_is_going(&self.scenario.janitor, &self.scenario.settings, site);
                    self.janitor().settle();
                }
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
            "aws.ec2" | "aws.eks" => {
                format!("{} {} {}", detail["eventName"], detail["requestParameters"], detail["errorCode"])
            }
            _ => detail.to_string(),
        };
        let events = missed.iter().chain(janitor.events()).unique_by(subject).cloned().collect_vec();
        janitor.account().events.extend(events);
        // No event wakes the job of a root whose nested stack has gone.
        janitor.replay_dead_letters();
        self.janitor().settle();
    }

    fn check_rescue_in_flight(&mut self) {
        let Scenario { janitor, sites, is_calm, .. } = &self.scenario;
        if !is_calm || sites.iter().any(|(_, effect)| *effect != Effect::None) {
            return;
        }
        let aws = janitor.account();
        let has_failed =
            aws.history.iter().any(|moment| moment.text.ends_with("DELETE_FAILED") && !moment.text.contains("spared"))
                || aws.destroys().contains(&Destroy::Failed);
        drop(aws);
        assert!(!has_failed, "seed {}: a deletion failed that could have been rescued in flight", self.seed);
        let without_stack = self.due().any(|it| it.needs_doom.get() && it.fate == Fate::Ends);
        self.count(RESCUED, 1);
        self.count(RESCUED_WITHOUT_STACK, usize::from(without_stack));
    }

    fn check_no_stack_needs_a_person(&self) {
        let Scenario { janitor, is_calm, .. } = &self.scenario;
        let failed = self.due().flat_map(Site::stacks).find(|it| janitor.account().stack_status(it) == DELETE_FAILED);
        assert!(!is_calm || failed.is_none(), "seed {}: with no faults, {failed:?} was left to a person", self.seed);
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

    /// A job that closed before another's removal has news when it looks again. So has one that gave up while another
    /// was open: which of the two gives up first is a matter of seconds.
    fn check_second_run(&mut self, may_have_news: bool) {
        let done = |janitor: &Deployment| (janitor.world().changes().len(), janitor.services().reports.borrow().len());
        let (changes, notices) = done(self.janitor());
        self.janitor().account().note("simulation", "the second run begins");
        self.deliver_everything_again();
        let (changes_now, notices_now) = done(self.janitor());
        assert!(changes_now == changes, "seed {}: a second run made a change", self.seed);
        let reports = self.janitor().services().reports.borrow().clone();
        let waits_for_another = |it: &Item| it.code == "other-job" || it.code == "other-deletion";
        let has_overlap = reports.iter().flat_map(|it| &it.items).any(waits_for_another);
        assert!(
            notices_now == notices || may_have_news || has_overlap,
            "seed {}: a second run sent a notice",
            self.seed
        );
    }

    fn check_no_job_is_lost(&mut self) {
        let jobs = self.janitor().jobs();
        let lost = jobs.iter().filter(|job| job.open).collect_vec();
        assert!(lost.is_empty(), "seed {}: jobs were left open: {lost:?}", self.seed);
        let (reports, printed) = (self.janitor().services().reports.take(), self.janitor().changed_by_command());
        let items = reports.iter().flat_map(|it| &it.items);
        self.count(VETOED, items.clone().filter(|it| it.code == "vetoed").count());
        self.count(BY_COMMAND, printed.len());
        let told: BTreeSet<_> = items.filter(|it| is_deed(it)).map(|it| it.id.clone()).chain(printed).collect();
        self.janitor().services().reports.replace(reports);
        for change in self.scenario.janitor.world().changes().iter().filter(|change| change.error.is_none()) {
            let is_told = told.contains(&change.id) || told.contains(name_of(&change.id));
            assert!(is_told, "seed {}: no notice tells of {change:?}", self.seed);
        }
    }

    fn check_tenants(&mut self) {
        let Scenario { janitor, tenants, .. } = &self.scenario;
        let lost = tenants.lost(&janitor.account());
        assert!(lost.is_empty(), "seed {}: a tenant lost {lost:?} to a retry", self.seed);
        self.count(TENANTS, self.scenario.tenants.count());
    }

    fn check_retries(&mut self) {
        let (world, printed) = (self.janitor().world().clone(), self.janitor().changed_by_command());
        let (changes, calls) = (world.changes(), world.calls().len());
        for (id, retries) in changes.iter().filter(|change| change.token.is_some()).counts_by(|change| &change.id) {
            // Only the command may go beyond three.
            let retries = retries.saturating_sub(printed.iter().filter(|it| *it == id || *it == name_of(id)).count());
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
