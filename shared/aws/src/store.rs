//! Jobs, journal pages, answers and timestamps in one DynamoDB table. Each item holds one versioned JSON document.

use std::collections::HashMap;
use std::convert::identity;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::put_item::builders::PutItemFluentBuilder;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::AttributeValue::{self, N, S};
use chrono::Utc;
use futures::future::try_join_all;
use itertools::{Either, Itertools};
use janitor_core::error::{CloudError, CloudResult, ErrorKind};
use janitor_core::job::journal::Page;
use janitor_core::job::record::{Job, RETENTION, SharedTimestamp};
use janitor_core::job::stored::{self, Stored, to_json};
use janitor_core::ports::{Archive, Damaged, JobWithJournal, Saved, Store, StoredJobs};
use janitor_core::report::Report;
use janitor_core::target::JobKey;

use crate::Aws;
use crate::error::{Classify, gather};

const JOB: &str = "job#";
const JOURNAL: &str = "journal#";
const ANSWER: &str = "answer#";
const TIMESTAMP: &str = "mark#";
/// DynamoDB scans one megabyte a call, so this many parts of the table are scanned at once.
const SCAN_SEGMENTS: i32 = 8;

pub struct DynamoStore {
    client: Client,
    table: String,
}

impl DynamoStore {
    pub fn new(aws: &Aws, table: &str) -> Self {
        Self { client: Client::new(&aws.config), table: table.into() }
    }

    /// The report that answered the request with this event id.
    pub async fn answer(&self, request: &str) -> CloudResult<Option<Report>> {
        self.get(format!("{ANSWER}{request}"), "-").await
    }

    async fn get<T: Stored>(&self, partition: String, sort: &str) -> CloudResult<Option<T>> {
        let get = self.client.get_item().table_name(&self.table).consistent_read(true);
        let action = "dynamodb:GetItem";
        let reply = get.key("pk", S(partition)).key("sk", S(sort.into())).send().await.during(action)?;
        reply.item.map(|item| document(&item).map_err(|it| unreadable(action, &it))).transpose()
    }

    async fn query<T: Stored>(
        &self,
        partition: String,
        narrow: impl FnOnce(QueryFluentBuilder) -> QueryFluentBuilder,
    ) -> CloudResult<Vec<Result<T, Damaged>>> {
        let query = self.client.query().table_name(&self.table).consistent_read(true);
        let query = narrow(query.expression_attribute_values(":pk", S(partition)));
        gather("dynamodb:Query", query.into_paginator().items().send(), |item| document(&item)).await
    }

    /// Writes only if the stored item has the revision before this one.
    async fn put_revision(&self, put: PutItemFluentBuilder, revision: u64) -> CloudResult<Saved> {
        // If a reply is lost, the SDK sends the call again, and that must not conflict with itself.
        let write = S(uuid::Uuid::new_v4().to_string());
        let put = put
            .item("revision", N(revision.to_string()))
            .item("writeId", write.clone())
            .expression_attribute_values(":write", write);
        let put = match revision {
            0 | 1 => put.condition_expression("attribute_not_exists(pk) OR writeId = :write"),
            revision => put
                .condition_expression("revision = :before OR writeId = :write")
                .expression_attribute_values(":before", N((revision - 1).to_string())),
        };
        match put.send().await.during("dynamodb:PutItem") {
            Ok(_) => Ok(Saved::Yes),
            Err(error) if error.code == "ConditionalCheckFailedException" => Ok(Saved::Conflict),
            Err(error) => Err(error),
        }
    }

    fn put(&self, partition: String, sort: &str, document: &impl Stored) -> PutItemFluentBuilder {
        self.put_for_good(partition, sort, document)
            .item("expires", N((Utc::now() + RETENTION).timestamp().to_string()))
    }

    fn put_for_good(&self, partition: String, sort: &str, document: &impl Stored) -> PutItemFluentBuilder {
        let put = self.client.put_item().table_name(&self.table);
        put.item("pk", S(partition)).item("sk", S(sort.into())).item("document", S(to_json(document)))
    }
}

#[async_trait(?Send)]
impl Store for DynamoStore {
    async fn job(&self, key: &JobKey) -> CloudResult<Option<Job>> {
        self.get(format!("{JOB}{}", key.family), &key.member).await
    }

    async fn family(&self, family: &str) -> CloudResult<StoredJobs> {
        self.query(format!("{JOB}{family}"), |query| query.key_condition_expression("pk = :pk")).await
    }

    async fn save(&self, job: &Job) -> CloudResult<Saved> {
        let put = if job.never_expires() { Self::put_for_good } else { Self::put };
        self.put_revision(put(self, format!("{JOB}{}", job.key.family), &job.key.member, job), job.revision).await
    }

    async fn timestamp(&self, name: &str) -> CloudResult<Option<SharedTimestamp>> {
        self.get(format!("{TIMESTAMP}{name}"), "-").await
    }

    async fn save_timestamp(&self, name: &str, timestamp: &SharedTimestamp) -> CloudResult<Saved> {
        self.put_revision(self.put(format!("{TIMESTAMP}{name}"), "-", timestamp), timestamp.revision).await
    }

    async fn write_page(&self, key: &JobKey, page: &Page) -> CloudResult<()> {
        let put = self.put(format!("{JOURNAL}{key}"), &page_key(page.number), page);
        put.send().await.during("dynamodb:PutItem").map(drop)
    }

    async fn pages(&self, key: &JobKey, first: u64) -> CloudResult<Vec<Page>> {
        // DynamoDB takes days to drop expired items, and a new job of this key must not inherit them.
        let pages = self.query(format!("{JOURNAL}{key}"), |query| {
            query
                .key_condition_expression("pk = :pk AND sk >= :first")
                .filter_expression("expires > :now")
                .expression_attribute_values(":first", S(page_key(first)))
                .expression_attribute_values(":now", N(Utc::now().timestamp().to_string()))
        });
        pages.await?.into_iter().map(|page| page.map_err(|it| unreadable("dynamodb:Query", &it))).collect()
    }

    async fn write_answer(&self, request: &str, report: &Report) -> CloudResult<()> {
        let put = self.put(format!("{ANSWER}{request}"), "-", &report.fitted());
        put.send().await.during("dynamodb:PutItem").map(drop)
    }
}

#[async_trait(?Send)]
impl Archive for DynamoStore {
    /// Scans the table, which the functions may not do. A scan is billed for every item whatever it returns, so the
    /// journals come with it for nothing, where a query for each would take a call.
    async fn all_jobs(&self) -> CloudResult<Vec<JobWithJournal>> {
        let segments = (0..SCAN_SEGMENTS).map(|segment| {
            let scan = self.client.scan().table_name(&self.table).consistent_read(true);
            let scan = scan
                .total_segments(SCAN_SEGMENTS)
                .segment(segment)
                .filter_expression("begins_with(pk, :job) OR (begins_with(pk, :journal) AND expires > :now)")
                .expression_attribute_values(":job", S(JOB.into()))
                .expression_attribute_values(":journal", S(JOURNAL.into()))
                .expression_attribute_values(":now", N(Utc::now().timestamp().to_string()));
            gather("dynamodb:Scan", scan.into_paginator().items().send(), |item| match text(&item, "pk") {
                partition if partition.starts_with(JOB) => Either::Left(document::<Job>(&item)),
                partition => Either::Right((partition.to_owned(), document::<Page>(&item))),
            })
        });
        // DynamoDB gives the items of one partition in the order of their sort keys, which for pages is their number.
        let (jobs, pages): (Vec<_>, Vec<_>) =
            try_join_all(segments).await?.into_iter().flatten().partition_map(identity);
        let mut journals = pages.into_iter().into_group_map();
        let with_journal = |job: Job| {
            let pages = journals.remove(&format!("{JOURNAL}{}", job.key)).unwrap_or_default();
            (job, pages)
        };
        Ok(jobs.into_iter().map_ok(with_journal).collect())
    }
}

/// Padded, so that text order is number order.
fn page_key(number: u64) -> String {
    format!("{number:020}")
}

fn text<'a>(item: &'a HashMap<String, AttributeValue>, name: &str) -> &'a str {
    item.get(name).and_then(|it| it.as_s().ok()).map_or("", String::as_str)
}

fn document<T: Stored>(item: &HashMap<String, AttributeValue>) -> Result<T, Damaged> {
    let text = |name| text(item, name);
    stored::open(text("document")).map_err(|error| Damaged {
        member: text("sk").into(),
        description: format!("the item with pk {} and sk {} in the janitor's table: {error}", text("pk"), text("sk")),
    })
}

fn unreadable(action: &str, record: &Damaged) -> CloudError {
    CloudError::new(ErrorKind::Refused, action, "UnreadableRecord", &record.description)
}
