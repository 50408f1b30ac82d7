//! The table's conditions and queries, as moto evaluates them.

use chrono::Utc;
use janitor_aws::DynamoStore;
use janitor_core::job::journal::Page;
use janitor_core::job::record::{Job, SharedTimestamp};
use janitor_core::ports::{Archive, Saved, Store};
use janitor_core::target::JobKey;
use serde_json::json;

use crate::plumbing::{Plumbing, TABLE};

fn job(family: &str, member: &str, revision: u64) -> Job {
    let now = Utc::now();
    let record = json!({
        "version": 3, "key": {"family": family, "member": member}, "region": "r", "target": {"kind": "vpc", "id": "v"},
        "dry_run": false, "revision": revision, "generation": 1, "open": true, "opened_at": now, "updated_at": now,
        "requests": [], "answered": [], "work": {},
    });
    serde_json::from_value(record).unwrap()
}

#[tokio::test]
async fn a_job_is_written_only_over_the_revision_before_it() {
    let plumbing = Plumbing::create();
    let store = DynamoStore::new(&plumbing.moto.aws(), TABLE);
    for (revision, saved) in
        [(2, Saved::Conflict), (1, Saved::Yes), (1, Saved::Conflict), (3, Saved::Conflict), (2, Saved::Yes)]
    {
        assert_eq!(store.save(&job("a", "1", revision)).await, Ok(saved), "revision {revision}");
    }
    let (sibling, stranger) = (job("a", "2", 1), job("ab", "1", 1));
    assert_eq!((store.save(&sibling).await, store.save(&stranger).await), (Ok(Saved::Yes), Ok(Saved::Yes)));
    assert_eq!(store.job(&sibling.key).await, Ok(Some(sibling)));
    assert_eq!(store.family("a").await.unwrap().iter().flatten().map(|job| job.revision).collect::<Vec<_>>(), [2, 1]);
    assert_eq!(store.all_jobs().await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_timestamp_is_written_only_over_the_revision_before_it_and_is_no_job() {
    let plumbing = Plumbing::create();
    let store = DynamoStore::new(&plumbing.moto.aws(), TABLE);
    let mark = |revision| SharedTimestamp { version: 1, revision, at: Utc::now(), by: job("a", "1", 1).key };
    assert_eq!(store.timestamp("budget").await, Ok(None));
    for (revision, saved) in [(2, Saved::Conflict), (1, Saved::Yes), (1, Saved::Conflict), (2, Saved::Yes)] {
        assert_eq!(store.save_timestamp("budget", &mark(revision)).await, Ok(saved), "revision {revision}");
    }
    assert_eq!(store.timestamp("budget").await.unwrap().unwrap().revision, 2);
    assert_eq!(store.all_jobs().await, Ok(Vec::new()));
}

#[tokio::test]
async fn pages_come_in_order_without_expired_ones_and_a_newer_format_is_refused() {
    let plumbing = Plumbing::create();
    let (store, key) = (DynamoStore::new(&plumbing.moto.aws(), TABLE), JobKey::of_request("x"));
    let page = |number, version| Page { version, ..Page::new(number, Utc::now(), vec![]) };
    for number in [10_000, 9_000, 8_000, 11_000] {
        store.write_page(&key, &page(number, 1)).await.unwrap();
    }
    plumbing.moto.python(
        "table = boto3.resource('dynamodb').Table('jobs')
table.put_item(Item=max(table.scan()['Items'], key=lambda item: item['sk']) | {'expires': 1})",
    );
    let numbers: Vec<_> = store.pages(&key, 9_000).await.unwrap().iter().map(|page| page.number).collect();
    assert_eq!(numbers, [9_000, 10_000]);

    for job in [Job { key: key.clone(), ..job("a", "1", 1) }, job("b", "1", 1)] {
        assert_eq!(store.save(&job).await, Ok(Saved::Yes));
    }
    for (job, pages) in store.all_jobs().await.unwrap().into_iter().flatten() {
        let numbers: Vec<_> = pages.iter().flatten().map(|page| page.number).collect();
        assert_eq!(numbers, if job.key == key { vec![8_000, 9_000, 10_000] } else { vec![] });
    }

    store.write_page(&key, &page(12_000, 3)).await.unwrap();
    assert!(store.pages(&key, 0).await.unwrap_err().message.contains("format version 3"));
}

#[tokio::test]
async fn a_damaged_job_hides_no_other_and_a_keep_tag_never_expires() {
    let plumbing = Plumbing::create();
    let store = DynamoStore::new(&plumbing.moto.aws(), TABLE);
    let record = janitor_core::model::ClusterRecord { keep: true, ..Default::default() };
    let kept = Job { target: janitor_core::target::Target::DeletedCluster(record), ..job("a", "kept", 1) };
    for job in [job("a", "damaged", 1), kept] {
        assert_eq!(store.save(&job).await, Ok(Saved::Yes));
    }
    let expiries = plumbing.moto.python(
        "table = boto3.resource('dynamodb').Table('jobs')
damaged, kept = sorted(table.scan()['Items'], key=lambda item: item['sk'])
table.put_item(Item={name: it[:40] if str(it).startswith('{') else it for name, it in damaged.items()})
print('expires' in damaged, 'expires' in kept)",
    );
    let family = store.family("a").await.unwrap();
    assert_eq!(
        (expiries.as_str(), family[0].as_ref().unwrap_err().member.as_str(), family[1].is_ok()),
        ("True False", "damaged", true)
    );
}
