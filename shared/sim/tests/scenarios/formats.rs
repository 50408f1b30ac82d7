//! What a release stored must open in every later one. The files in `format-1/` and `format-2/` are never edited: a new
//! format gets a directory of its own.

use futures::executor::block_on;
use janitor_core::job::journal::Page;
use janitor_core::job::record::{Job, JobMessage, SharedTimestamp};
use janitor_core::job::stored::{self as job, FormatError, Stored};
use janitor_core::ports::Queue;
use janitor_core::report::{Outcome, Status};
use janitor_core::target::Target;
use janitor_sim::{Account, Deployment, assert_holds, seconds};
use serde_json::{Value, json};

use crate::support::*;

/// Open, and watching its own retry. The page and the message are its own.
const STACK_JOB: &str = include_str!("format-1/stack-job.json");
const PAGE: &str = include_str!("format-1/page.json");
const MESSAGE: &str = include_str!("format-1/ticket.json");
/// Closed, and so only the record of a `DeleteCluster` call.
const CLUSTER_JOB: &str = include_str!("format-1/cluster-job.json");
/// The same for a cluster that had the keep tag, and the note of that tag from while it lived.
const KEPT_JOBS: [&str; 2] =
    [include_str!("format-1/kept-cluster-job.json"), include_str!("format-1/keep-tag-note.json")];
const SUBNET_JOB: &str = include_str!("format-1/refused-subnet-job.json");

/// Format 2 has these in its records of clusters, which the tests below look at. A job's own pacing lasted seconds.
const MOVED: [&str; 7] =
    ["paced_until", "sightings", "eks_groups", "cluster_said_keep", "cluster_stack", "unshared_tags", "version"];

fn check<T: Stored>(text: &str) {
    let mut stored: Value = serde_json::from_str(text).unwrap();
    let mut unmoved = stored.clone();
    for object in ["", "/work", "/work/memory"].into_iter().filter(|_| stored["version"] != T::VERSION) {
        unmoved
            .pointer_mut(object)
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|it| it.retain(|key, _| !MOVED.contains(&&**key)));
    }
    assert_holds(&json!(job::open::<T>(text).unwrap()), &unmoved, "");

    assert!(matches!(job::open::<T>(&text[..text.len() / 2]), Err(FormatError::Malformed(_))));
    let newer = T::VERSION + 1;
    stored["version"] = newer.into();
    for record in [stored, json!({"version": newer, "shape": "another"})] {
        assert!(matches!(job::open::<T>(&record.to_string()), Err(FormatError::Newer { found, .. }) if found == newer));
    }
}

#[test]
fn each_record_opens_whole_unless_it_is_cut_short_or_newer() {
    [STACK_JOB, CLUSTER_JOB, SUBNET_JOB, include_str!("format-2/cluster-job.json")]
        .into_iter()
        .chain(KEPT_JOBS)
        .for_each(check::<Job>);
    [PAGE, include_str!("format-2/page.json"), include_str!("format-2/report-page.json")]
        .into_iter()
        .for_each(check::<Page>);
    check::<JobMessage>(MESSAGE);
    check::<SharedTimestamp>(include_str!("format-1/mark.json"));
}

#[test]
fn no_damage_to_an_old_record_makes_its_migration_panic() {
    for (text, pointer, junk) in
        itertools::iproduct!(KEPT_JOBS, ["/target", "/work", "/work/memory", "/key"], [json!(7), json!([]), json!("x")])
    {
        let mut stored: Value = serde_json::from_str(text).unwrap();
        *stored.pointer_mut(pointer).unwrap() = junk.clone();
        assert!(job::open::<Job>(&stored.to_string()).is_err() || junk.is_array(), "{pointer} {junk}");
    }
}

#[test]
fn a_stored_job_is_still_under_the_key_of_its_target() {
    for text in [STACK_JOB, CLUSTER_JOB, SUBNET_JOB, KEPT_JOBS[0]] {
        let job: Job = job::open(text).unwrap();
        assert_eq!(job.target.key(&job.region), job.key);
    }
}

#[test]
fn an_old_record_still_proves_a_death_and_an_old_keep_tag_still_shields() {
    for (text, is_kept) in [(CLUSTER_JOB, false), (KEPT_JOBS[0], true), (KEPT_JOBS[1], true)] {
        let job: Job = job::open(text).unwrap();
        let Target::DeletedCluster(record) = job.target.clone() else { panic!("{job:?}") };
        assert_eq!((record.keep, job.never_expires()), (is_kept, is_kept));
        let mut aws = Account::new();
        aws.wait(job.updated_at - aws.now());
        let network = aws.network();
        aws.instance(&network, &[]);
        let leak = aws.interface(&network, "aws-k8s-branch-eni").owned_by(&record.name).id();
        is_kept.then(|| aws.eks_group(&network, &record.name).id());
        let job: Job = job::open(&text.replace(record.vpc.as_str(), &network.vpc)).unwrap();
        aws.request(json!({"subnet": network.subnet}));
        let mut janitor = Deployment::new(aws);
        janitor.services().table.jobs.borrow_mut().insert(job.key.clone(), job);
        janitor.settle();
        assert_eq!(janitor.account().exists(&leak), is_kept, "{}", janitor.notices());
    }
}

#[test]
fn a_job_that_was_open_during_an_upgrade_is_finished_and_reports_its_earlier_removals() {
    let (job, page): (Job, Page) = (job::open(STACK_JOB).unwrap(), job::open(PAGE).unwrap());
    let mut aws = Account::new();
    aws.wait(job.updated_at - aws.now());
    let mut janitor = Deployment::new(aws);
    let table = &janitor.services().table;
    table.pages.borrow_mut().insert((job.key.clone(), page.number), page.clone());
    table.jobs.borrow_mut().insert(job.key.clone(), job);
    block_on(janitor.services().send(&job::open(MESSAGE).unwrap(), seconds(15))).unwrap();
    janitor.settle();
    assert_eq!(janitor.report().outcome, Outcome::Resolved);
    let removed = &page.entries[0].item;
    assert_eq!(janitor.item(&removed.id, Status::Removed).reason, removed.reason);
}

#[test]
fn a_job_that_an_earlier_release_closed_has_handed_its_deletion_back() {
    for (open, is_handed_back) in [("true", false), ("false", true)] {
        let job: Job = job::open(&STACK_JOB.replace(r#""open": true"#, &format!(r#""open": {open}"#))).unwrap();
        assert_eq!(job.work.memory.handed_back_at.is_some(), is_handed_back);
    }
}
