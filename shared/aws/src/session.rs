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
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_smithy_runtime::client::defaults::default_http_client_plugin_v2;
use aws_smithy_runtime_api::client::http::{HttpClient, SharedHttpClient, http_client_fn};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponentsBuilder;
use aws_smithy_runtime_api::client::runtime_plugin::RuntimePlugin;
use janitor_core::error::CloudResult;
use janitor_core::ports::{Cloud, Regions, Stacks};

use crate::cloud::AwsCloud;
use crate::convert::in_region;
use crate::error::{Classify, required};
use crate::stacks::CloudFormation;

/// What is not given comes from the usual AWS variables and files.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub region: Option<String>,
    pub profile: Option<String>,
    pub endpoint_url: Option<String>,
}

impl Options {
    /// Whether the profile asks for a code from an MFA device, for which the SDK cannot prompt.
    pub async fn needs_mfa(&self) -> bool {
        let (files, variables, paths) = Default::default();
        let profiles = aws_config::profile::load(&files, &variables, &paths, self.profile.clone().map(Into::into));
        profiles.await.is_ok_and(|it| it.get("mfa_serial").is_some())
    }
}

/// Those of the AWS configuration. One that does not parse has none.
pub async fn profile_names() -> Vec<String> {
    let (files, variables, paths) = Default::default();
    let profiles = aws_config::profile::load(&files, &variables, &paths, None).await;
    profiles.iter().flat_map(|it| it.profiles()).map(str::to_owned).collect()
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
        let mut loader =
            aws_config::from_env().retry_config(retries).timeout_config(timeouts.build()).http_client(http_client());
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

    /// For the command, which has no function's deadline to meet: one page of a large listing can take minutes.
    #[must_use]
    pub fn with_patient_reads(self) -> Self {
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(5))
            .operation_timeout(Duration::from_secs(180));
        Self { config: self.config.into_builder().timeout_config(timeouts.build()).build(), clouds: Rc::default() }
    }

    /// The same session, with another home region.
    #[must_use]
    pub fn in_region(&self, region: &str) -> Self {
        Self { config: self.config_in(region), ..self.clone() }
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

/// The SDK's usual HTTP client. Unless it is given one to share, the SDK makes another for each client of a service, with
/// connections and TLS handshakes of its own.
fn http_client() -> SharedHttpClient {
    let plugin = default_http_client_plugin_v2(BehaviorVersion::latest());
    let client = plugin.and_then(|it| it.runtime_components(&RuntimeComponentsBuilder::new("janitor")).http_client());
    let client = client.expect("the feature default-https-client is on");
    // The SDK validates an HTTP client for each service, and the usual one then parses every root certificate again.
    // This wrapper passes on the calls, and has nothing to validate.
    http_client_fn(move |settings, components| client.http_connector(settings, components))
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

/// Hands out [`Stacks`] and nothing else, so that a binary which uses it links no call that changes the account.
pub struct StacksOnly(pub Aws);

impl Regions<dyn Stacks> for StacksOnly {
    fn region(&self, name: &str) -> Rc<dyn Stacks> {
        Rc::new(CloudFormation(aws_sdk_cloudformation::Client::new(&self.0.config_in(name))))
    }
}
