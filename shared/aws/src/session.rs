//! Credentials, region, endpoint and retry settings, from which every client is made.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use janitor_core::error::CloudResult;
use janitor_core::ports::{Cloud, Regions};

use crate::cloud::AwsCloud;
use crate::error::{Classify, required};

/// What is not given comes from the usual AWS variables and files.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub region: Option<String>,
    pub profile: Option<String>,
    pub endpoint_url: Option<String>,
}

#[derive(Clone)]
pub struct Aws {
    pub(crate) config: SdkConfig,
    clouds: Rc<RefCell<BTreeMap<String, Rc<dyn Cloud>>>>,
}

impl Aws {
    pub async fn load(options: Options) -> Self {
        // Short waits: a look that fails is made again through the queue, where waiting costs nothing.
        let retries = RetryConfig::standard()
            .with_max_attempts(5)
            .with_initial_backoff(Duration::from_millis(150))
            .with_max_backoff(Duration::from_secs(2));
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(Duration::from_secs(10))
            .operation_timeout(Duration::from_secs(15));
        let mut loader = aws_config::from_env().retry_config(retries).timeout_config(timeouts.build());
        let mut region = options.region.map(Region::new);
        if let Some(profile) = options.profile {
            if region.is_none() {
                region = DefaultRegionChain::builder().profile_name(&profile).build().region().await;
            }
            // As with `aws --profile`, it wins over credentials in the environment, which may be another account's.
            let context = ProviderConfig::default().with_region(region.clone());
            let credentials = ProfileFileCredentialsProvider::builder().configure(&context).profile_name(&profile);
            loader = loader.profile_name(profile).credentials_provider(credentials.build());
        }
        if let Some(region) = region {
            loader = loader.region(region);
        }
        if let Some(url) = options.endpoint_url {
            loader = loader.endpoint_url(url);
        }
        loader.load().await.into()
    }

    pub fn home_region(&self) -> Option<&str> {
        self.config.region().map(Region::as_ref)
    }

    /// The account that the credentials belong to.
    pub async fn account(&self) -> CloudResult<String> {
        let action = "sts:GetCallerIdentity";
        let identity = aws_sdk_sts::Client::new(&self.config).get_caller_identity().send().await.during(action)?;
        required(action, identity.account)
    }

    pub fn cloud(&self, region: &str) -> Rc<dyn Cloud> {
        let mut clouds = self.clouds.borrow_mut();
        clouds.entry(region.into()).or_insert_with(|| Rc::new(AwsCloud::new(self.config_in(region)))).clone()
    }

    pub(crate) fn config_in(&self, region: &str) -> SdkConfig {
        in_region(&self.config, region)
    }
}

impl From<SdkConfig> for Aws {
    fn from(config: SdkConfig) -> Self {
        Self { config, clouds: Rc::default() }
    }
}

impl Regions<dyn Cloud> for Aws {
    fn region(&self, name: &str) -> Rc<dyn Cloud> {
        self.cloud(name)
    }
}

pub(crate) fn in_region(config: &SdkConfig, region: &str) -> SdkConfig {
    config.to_builder().region(Region::new(region.to_owned())).build()
}
