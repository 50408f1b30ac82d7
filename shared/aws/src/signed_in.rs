//! The command's session: one account, and the janitors that are deployed in it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::error::{CloudError, CloudResult, ErrorKind};
use janitor_core::model::ClusterName;
use janitor_core::ports::{Clock, Cloud, ClusterDeletion, DeployedJanitor, Regions, Session};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::deployment::{Absent, Deployment};
use crate::error::gather;
use crate::{Aws, SystemClock, cluster_token, event_history};

/// A network may have no way to IAM, or to other regions.
const ELSEWHERE_ANSWERS_WITHIN: Duration = Duration::from_secs(20);

/// As `infra/hub.yaml` names it.
pub(crate) const HUB_LOG_GROUP: &str = "/aws/events/eks-janitor-hub";

type Search = Rc<OnceCell<CloudResult<Option<DeployedJanitor>>>>;

pub struct SignedIn {
    pub aws: Aws,
    account: String,
    may_have_other_form: OnceCell<bool>,
    /// By region, since a scan of many regions asks about each of them many times. One run has one name to look for.
    searches: RefCell<BTreeMap<String, Search>>,
}

impl SignedIn {
    pub async fn to(aws: Aws) -> CloudResult<Self> {
        let account = aws.account().await?;
        Ok(Self {
            aws: aws.with_patient_reads(),
            account,
            may_have_other_form: OnceCell::new(),
            searches: RefCell::default(),
        })
    }

    async fn search(&self, home: &str, name: &str) -> CloudResult<Option<DeployedJanitor>> {
        let ask_iam = async || {
            timeout(ELSEWHERE_ANSWERS_WITHIN, Deployment::may_have_other_form(&self.aws, name)).await != Ok(false)
        };
        let aws = self.aws.in_region(home);
        let found = match self.may_have_other_form.get_or_init(ask_iam).await {
            true => timeout(ELSEWHERE_ANSWERS_WITHIN, Deployment::find(&aws, name)).await,
            false => timeout(ELSEWHERE_ANSWERS_WITHIN, Deployment::find_stack(&aws, name)).await,
        };
        let found = found
            .map_err(|_| CloudError::too_slow("cloudformation:DescribeStacks", &format!("{home} did not answer")))??;
        match found {
            Ok(it) => Ok(Some(DeployedJanitor {
                store: Rc::new(it.store()),
                other_regions: it.outputs.other_regions,
                patterns: it.outputs.patterns,
            })),
            Err(Absent::NoStack) => Ok(None),
            // A stack has no outputs in the middle of some updates, and its table may hold a veto all the same.
            Err(Absent::LacksOutput(key)) => {
                let message = format!("stack {name} in {home} has no output {key}");
                Err(CloudError::new(ErrorKind::Refused, "cloudformation:DescribeStacks", "MissingOutput", &message))
            }
        }
    }
}

#[async_trait(?Send)]
impl Session for SignedIn {
    fn account(&self) -> &str {
        &self.account
    }

    async fn deployment(&self, home: &str, name: &str) -> CloudResult<Option<DeployedJanitor>> {
        let search = self.searches.borrow_mut().entry(home.into()).or_default().clone();
        search.get_or_init(|| self.search(home, name)).await.clone()
    }

    async fn cluster_token(&self, region: &str, cluster: &ClusterName) -> CloudResult<String> {
        cluster_token::sign(&self.aws.config, region, cluster, self.now().into()).await
    }

    async fn cluster_deletions(&self, region: &str) -> CloudResult<Vec<ClusterDeletion>> {
        event_history::cluster_deletions(&self.aws.config_in(region)).await
    }

    async fn hub_events(&self, region: &str, since: Time) -> CloudResult<Vec<String>> {
        // No filter is sent, so no member's text can act as one.
        let call = aws_sdk_cloudwatchlogs::Client::new(&self.aws.config_in(region)).filter_log_events();
        let pages = call.log_group_name(HUB_LOG_GROUP).start_time(since.timestamp_millis()).into_paginator().send();
        let pages =
            gather("logs:FilterLogEvents", pages, |page| page.events.into_iter().flatten().filter_map(|it| it.message));
        Ok(pages.await?.into_iter().flatten().collect())
    }
}

impl Regions<dyn Cloud> for SignedIn {
    fn region(&self, name: &str) -> Rc<dyn Cloud> {
        self.aws.cloud(name)
    }
}

#[async_trait(?Send)]
impl Clock for SignedIn {
    fn now(&self) -> Time {
        SystemClock.now()
    }

    async fn sleep(&self, duration: TimeDelta) {
        SystemClock.sleep(duration).await;
    }
}
