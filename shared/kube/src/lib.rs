//! The Kubernetes port of `janitor-commands`, on kube-rs. It reads no kubeconfig, and only the command links it.

use std::collections::BTreeMap;
use std::env;
use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use futures::stream::LocalBoxStream;
use hyper_util::client::proxy::matcher::Matcher;
use janitor_commands::drain::{
    ApiServer, Change, Filter, KubeError, KubeResult, Kubernetes, Listing, ListingVersion, ObjectKind, Verb,
};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const PAGE_SIZE: u32 = 250;
/// `preflight` and `guard` lose no more than this to a cluster that is out of reach.
const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(4);
/// A webhook may take 30 seconds.
const ANSWER_WITHIN: Duration = Duration::from_secs(40);

pub struct KubeRs;

impl Kubernetes for KubeRs {
    fn client(&self, endpoint: &str, authority: &str, token: &str) -> KubeResult<Box<dyn ApiServer>> {
        let client = client(endpoint, authority, token).map_err(|error| KubeError::Unreachable(error.to_string()))?;
        Ok(Box::new(Server { client, versions: OnceCell::new() }))
    }
}

fn client(endpoint: &str, authority: &str, token: &str) -> Result<Client, Box<dyn Error>> {
    let certificates = BASE64_STANDARD.decode(authority).ok().and_then(|it| pem::parse_many(it).ok());
    let certificates = certificates.filter(|it| !it.is_empty()).ok_or("EKS gives no usable certificate authority")?;
    let mut config =
        Config::new(Some(endpoint).filter(|it| it.starts_with("https://")).ok_or("that is not HTTPS")?.parse()?);
    config.root_cert = Some(certificates.into_iter().map(pem::Pem::into_contents).collect());
    config.auth_info.token = Some(token.to_owned().into());
    // The matcher applies `NO_PROXY`. It takes the password out of the proxy's address, where kube-rs looks for that.
    if Matcher::from_env().intercept(&config.cluster_url).is_some() {
        let address = PROXY_VARIABLES.iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
        let address = address.map(|it| if it.contains("://") { it } else { format!("http://{it}") });
        config.proxy_url = address.map(|it| it.parse()).transpose()?;
    }
    // A change whose answer was lost is on record as such, and the next reading shows what became of it.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

struct Server {
    client: Client,
    /// Those of each API group, the newest first.
    versions: OnceCell<BTreeMap<String, Vec<String>>>,
}

impl Server {
    /// The `apiVersion`s under which the kind may be served. A group need not have every kind in every version.
    async fn versions_of(&self, kind: &ObjectKind) -> KubeResult<&[String]> {
        let discover = async || {
            let groups = within(FIRST_ANSWER_WITHIN, self.client.list_api_groups()).await?.groups.into_iter();
            let groups = groups.map(|it| (it.name, it.versions.into_iter().map(|it| it.group_version).collect()));
            Ok(groups.chain([(String::new(), vec!["v1".into()])]).collect())
        };
        Ok(self.versions.get_or_try_init(discover).await?.get(&*kind.group).map_or(&[], Vec::as_slice))
    }

    /// `None` if this version of the group has no such kind.
    async fn list_in(&self, request: &Request, wanted: Filter<'_>) -> KubeResult<Option<Listing>> {
        let (mut listing, mut params) = (Listing::default(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let mut page: Value =
                match within(ANSWER_WITHIN, self.client.request(request.list(&params).map_err(malformed)?)).await {
                    Err(KubeError::Outdated(_)) if params.continue_token.is_none() => return Ok(None),
                    page => page?,
                };
            let (items, kind) =
                (page["items"].take(), page["kind"].as_str().unwrap_or_default().trim_end_matches("List"));
            for mut object in serde_json::from_value::<Option<Vec<Value>>>(items)
                .map_err(malformed)?
                .into_iter()
                .flatten()
                .filter(|it| wanted(it))
            {
                (object["apiVersion"], object["kind"]) = (page["apiVersion"].clone(), kind.into());
                object["metadata"].as_object_mut().map(|it| it.remove("managedFields"));
                listing.objects.push(object);
            }
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            listing.version =
                ListingVersion { api: text(&page["apiVersion"]), resource: text(&page["metadata"]["resourceVersion"]) };
            match page["metadata"]["continue"].as_str().filter(|it| !it.is_empty()) {
                Some(token) => params = params.continue_token(token),
                None => return Ok(Some(listing)),
            }
        }
    }
}

#[async_trait(?Send)]
impl ApiServer for Server {
    async fn list(
        &self,
        kind: &ObjectKind,
        namespace: Option<&str>,
        wanted: Filter<'_>,
    ) -> KubeResult<Option<Listing>> {
        // A policy in a beta version is off by default, and has another form.
        let is_usable = |it: &&String| !kind.plural.starts_with("validatingadmissionpolic") || it.ends_with("/v1");
        for version in self.versions_of(kind).await?.iter().filter(is_usable) {
            if let Some(listing) = self.list_in(&requests(version, kind, namespace), wanted).await? {
                return Ok(Some(listing));
            }
        }
        Ok(None)
    }

    async fn deletions(
        &self,
        kind: &ObjectKind,
        since: &ListingVersion,
    ) -> KubeResult<LocalBoxStream<'static, String>> {
        let request = requests(&since.api, kind, None).watch(&WatchParams::default(), &since.resource);
        let events = within(ANSWER_WITHIN, self.client.request_events::<Value>(request.map_err(malformed)?)).await?;
        let events =
            events.take_while(|event| std::future::ready(event.is_ok())).filter_map(async |event| match event {
                Ok(WatchEvent::Deleted(object)) => object["metadata"]["uid"].as_str().map(str::to_owned),
                _ => None,
            });
        Ok(events.boxed_local())
    }

    async fn apply(&self, change: &Change) -> KubeResult<()> {
        let object = change.object();
        let requests =
            requests(object.json["apiVersion"].as_str().unwrap_or_default(), &object.kind, object.namespace());
        let request = match change.verb() {
            Verb::Create => requests.create(&PostParams::default(), object.json.to_string().into()),
            Verb::Delete => {
                let only_this =
                    Preconditions { uid: Some(object.uid().into()), resource_version: Some(object.version().into()) };
                requests.delete(object.name(), &DeleteParams::background().preconditions(only_this))
            }
            Verb::Strip(left) => {
                let patch =
                    json!({"metadata": {"uid": object.uid(), "resourceVersion": object.version(), "finalizers": left}});
                requests.patch(object.name(), &PatchParams::default(), &Patch::Merge(patch))
            }
        };
        within(ANSWER_WITHIN, self.client.request_text(request.map_err(malformed)?)).await.map(drop)
    }
}

fn requests(api_version: &str, kind: &ObjectKind, namespace: Option<&str>) -> Request {
    let root = if kind.group.is_empty() { "api" } else { "apis" };
    let namespace = namespace.map(|it| format!("namespaces/{it}/")).unwrap_or_default();
    Request::new(format!("/{root}/{api_version}/{namespace}{}", kind.plural))
}

fn malformed(error: impl Error) -> KubeError {
    KubeError::Refused(error.to_string())
}

async fn within<T>(limit: Duration, call: impl Future<Output = kube::Result<T>>) -> KubeResult<T> {
    let no_answer = |_| KubeError::Unreachable(format!("it gave no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, call).await.map_err(no_answer)?.map_err(|error| match error {
        kube::Error::Api(status) => match (status.code, status.message) {
            (401, cause) => KubeError::Unauthorised(cause),
            // An admission webhook or policy may also answer 403.
            (403, cause) if cause.contains(" cannot ") && cause.contains("User ") => KubeError::Forbidden(cause),
            (404 | 409, cause) => KubeError::Outdated(cause),
            (429, cause) => KubeError::Busy(cause),
            (500.., cause) if !cause.contains("webhook") => KubeError::Unreachable(cause),
            (_, cause) => KubeError::Refused(cause),
        },
        error => {
            let causes = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source());
            KubeError::Unreachable(causes.last().map(ToString::to_string).unwrap_or_default())
        }
    })
}
