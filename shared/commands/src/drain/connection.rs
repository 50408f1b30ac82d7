//! The connection to one cluster: the endpoint that EKS gives, and a token that is signed again before it expires.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::model::{Cluster, ClusterName};
use janitor_core::text::{Command, shorten};

use super::objects::{ListingVersion, Object, ObjectKind};
use super::permit::ClusterAddress;
use super::port::{ApiServer, Filter, KubeError, Kubernetes};
use crate::context::Context;
use crate::failure::Failure;

/// A token lasts 15 minutes, unless the credentials that signed it expire sooner.
const RENEW_AFTER: TimeDelta = TimeDelta::minutes(5);
pub(super) const TRY_AGAIN_AFTER: TimeDelta = TimeDelta::seconds(2);
const BRIEF_PATIENCE: TimeDelta = TimeDelta::seconds(20);

/// A failed call to the cluster, with whether the same call may well succeed in a moment.
pub(super) struct ClusterError {
    pub failure: Failure,
    pub may_pass: bool,
}

pub(super) type ClusterResult<T> = Result<T, ClusterError>;

impl From<Failure> for ClusterError {
    fn from(failure: Failure) -> Self {
        Self { failure, may_pass: false }
    }
}

impl From<ClusterError> for Failure {
    fn from(error: ClusterError) -> Self {
        error.failure
    }
}

pub(super) struct Connection<'a> {
    pub context: &'a Context<'a>,
    kubernetes: &'a dyn Kubernetes,
    /// The cluster as it was first read.
    pub cluster: Cluster,
    client: RefCell<Option<(Time, Rc<dyn ApiServer>)>>,
    /// The endpoint has answered at least once. One that never has is most likely out of reach, and is not waited for.
    has_answered: Cell<bool>,
}

impl<'a> Connection<'a> {
    /// Returns `None` if EKS has no such cluster.
    pub async fn open(
        context: &'a Context<'a>,
        kubernetes: &'a dyn Kubernetes,
        name: &ClusterName,
    ) -> Result<Option<Self>, Failure> {
        let (cluster, _) = context.look_fully(|it| it.cluster(name).ok().flatten().cloned()).await?;
        Ok(cluster.map(|cluster| Self {
            context,
            kubernetes,
            cluster,
            client: RefCell::default(),
            has_answered: Cell::new(false),
        }))
    }

    pub fn address(&self) -> ClusterAddress {
        ClusterAddress::here(self.context, &self.cluster.name)
    }

    /// The name of the `kubectl` context for this cluster. Printed commands give it, so that none of them can reach
    /// another cluster.
    pub fn kubectl_context(&self) -> String {
        format!("{}.{}.{}", self.cluster.name, self.context.region, self.context.account())
    }

    pub fn command_to_reach(&self) -> Command {
        let command = Command::aws("eks update-kubeconfig", &self.context.region);
        command.flag("name", &self.cluster.name).flag("alias", &self.kubectl_context())
    }

    /// Repeats `step` for as long as its failure may pass and `may_go_on` agrees.
    pub async fn retry_while<T>(
        &self,
        may_go_on: impl Fn(&Failure) -> bool,
        step: impl AsyncFn() -> ClusterResult<T>,
    ) -> Result<T, Failure> {
        loop {
            match step().await {
                Err(ClusterError { failure, may_pass: true }) if may_go_on(&failure) => {
                    self.context.session.sleep(TRY_AGAIN_AFTER).await
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Repeats `step` for a short while. This is for a command that has no timeout of its own.
    pub async fn retry_briefly<T>(&self, step: impl AsyncFn() -> ClusterResult<T>) -> Result<T, Failure> {
        let deadline = self.context.now() + BRIEF_PATIENCE;
        self.retry_while(|_| self.context.now() < deadline, step).await
    }

    pub async fn server(&self) -> Result<Rc<dyn ApiServer>, Failure> {
        let (Context { session, region, .. }, Cluster { name, status, endpoint, .. }) = (self.context, &self.cluster);
        if let Some((_, server)) = self.client.borrow().as_ref().filter(|(at, _)| session.now() < *at + RENEW_AFTER) {
            return Ok(server.clone());
        }
        let no_endpoint = || {
            Failure::new(
                format!("EKS gives no endpoint for cluster {name}, which is {status}"),
                "Wait until it is ACTIVE.",
            )
        };
        let (url, authority) = endpoint.as_ref().ok_or_else(no_endpoint)?;
        let token = session.cluster_token(region, name).await?;
        let server: Rc<_> =
            self.kubernetes.client(url, authority, &token).map_err(|it| self.error_of("connect", it))?.into();
        self.client.replace(Some((session.now(), Rc::clone(&server))));
        Ok(server)
    }

    /// Lists objects, and returns them with the listing's version. `None` if the cluster has no such kind.
    pub async fn list(
        &self,
        kind: &ObjectKind,
        namespace: Option<&str>,
        wanted: Filter<'_>,
    ) -> ClusterResult<Option<(ListingVersion, Vec<Object>)>> {
        let listing = self.server().await?.list(kind, namespace, wanted).await;
        let listing = listing.map_err(|error| self.error_of(&format!("list {kind}"), error))?;
        self.has_answered.set(true);
        let object = |json| Object { kind: kind.clone(), json };
        Ok(listing.map(|listing| (listing.version, listing.objects.into_iter().map(object).collect())))
    }

    pub async fn objects(
        &self,
        kind: &ObjectKind,
        namespace: Option<&str>,
        wanted: Filter<'_>,
    ) -> ClusterResult<Vec<Object>> {
        Ok(self.list(kind, namespace, wanted).await?.map(|(_, objects)| objects).unwrap_or_default())
    }

    /// Explains a failed call. `doing` is a verb and a kind, as a ClusterRole spells them.
    pub fn error_of(&self, doing: &str, error: KubeError) -> ClusterError {
        let may_pass = match error {
            KubeError::Busy(_) | KubeError::Outdated(_) => true,
            KubeError::Unreachable(_) => self.has_answered.get(),
            KubeError::Unauthorised(_) | KubeError::Forbidden(_) | KubeError::Refused(_) => false,
        };
        ClusterError { failure: self.failure(doing, error), may_pass }
    }

    fn failure(&self, doing: &str, error: KubeError) -> Failure {
        let Cluster { name, endpoint, is_private, .. } = &self.cluster;
        match error {
            KubeError::Unreachable(cause) => Failure::new(
                format!(
                    "cluster {name} cannot be reached at {}: {cause}",
                    endpoint.as_ref().map_or("", |(url, _)| url)
                ),
                match is_private {
                    true => "Its endpoint is private: run this from inside its network.",
                    false => {
                        "Check the network and HTTPS_PROXY, and that this machine's address is in the cluster's publicAccessCidrs."
                    }
                },
            ),
            KubeError::Unauthorised(_) => {
                let entries = Command::aws("eks list-access-entries", &self.context.region).flag("cluster-name", name);
                let entries = self.context.flags.command(&entries.to_string());
                Failure::new(
                    format!("cluster {name} does not know these credentials"),
                    format!(
                        "They need an access entry, or a line in aws-auth, which a destroy may have deleted first. See `{entries}`."
                    ),
                )
            }
            KubeError::Forbidden(cause) => Failure::new(
                format!("cluster {name} does not allow these credentials to {doing}: {}", shorten(&cause, 300)),
                "Give their access entry AmazonEKSClusterAdminPolicy, or the ClusterRole in docs/drain.md.",
            ),
            KubeError::Busy(cause) | KubeError::Outdated(cause) | KubeError::Refused(cause) => Failure::new(
                format!("cluster {name} refused to {doing}: {}", shorten(&cause, 300)),
                "Run the command again.",
            ),
        }
    }
}
