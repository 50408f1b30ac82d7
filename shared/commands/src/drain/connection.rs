//! The way to one cluster: the endpoint that EKS gives, and a token that is signed anew before it runs out.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use chrono::TimeDelta;
use janitor_core::Time;
use janitor_core::model::Cluster;
use janitor_core::text::{Command, shorten};

use super::objects::{Object, ObjectKind};
use super::permit::ClusterAddress;
use super::port::{ApiServer, Filter, KubeError, Kubernetes, ListingVersion};
use crate::context::Context;
use crate::failure::Failure;

/// A token lasts 15 minutes, unless the credentials that signed it end sooner.
const RENEW_AFTER: TimeDelta = TimeDelta::minutes(5);
pub(super) const TRY_AGAIN_AFTER: TimeDelta = TimeDelta::seconds(2);
const BRIEF_PATIENCE: TimeDelta = TimeDelta::seconds(20);

/// A failure, with whether the same call may well succeed in a moment.
pub(super) struct Setback {
    pub failure: Failure,
    pub may_pass: bool,
}

pub(super) type Step<T> = Result<T, Setback>;

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self { failure, may_pass: false }
    }
}

impl From<Setback> for Failure {
    fn from(setback: Setback) -> Self {
        setback.failure
    }
}

pub(super) struct Connection<'a> {
    pub context: &'a Context<'a>,
    kubernetes: &'a dyn Kubernetes,
    /// As it was first read.
    pub cluster: Cluster,
    client: RefCell<Option<(Time, Rc<dyn ApiServer>)>>,
    /// An endpoint that has never answered is most likely out of reach, and is not waited for.
    has_answered: Cell<bool>,
}

impl<'a> Connection<'a> {
    /// `None` if EKS has no such cluster.
    pub async fn open(
        context: &'a Context<'a>,
        kubernetes: &'a dyn Kubernetes,
        name: &str,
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

    /// Printed `kubectl` commands name this context, so that none of them can go to another cluster.
    pub fn kubectl_context(&self) -> String {
        format!("{}.{}.{}", self.cluster.name, self.context.region, self.context.account())
    }

    pub fn command_to_reach(&self) -> Command {
        let command = Command::aws("eks update-kubeconfig", &self.context.region);
        command.flag("name", &self.cluster.name).flag("alias", &self.kubectl_context())
    }

    /// Makes a step again, for as long as it meets a setback that may pass and `may_go_on` says so.
    pub async fn persist<T>(
        &self,
        may_go_on: impl Fn(&Failure) -> bool,
        step: impl AsyncFn() -> Step<T>,
    ) -> Result<T, Failure> {
        loop {
            match step().await {
                Err(Setback { failure, may_pass: true }) if may_go_on(&failure) => {
                    self.context.session.sleep(TRY_AGAIN_AFTER).await
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    /// The same, for a command that has no timeout of its own.
    pub async fn persist_briefly<T>(&self, step: impl AsyncFn() -> Step<T>) -> Result<T, Failure> {
        let deadline = self.context.now() + BRIEF_PATIENCE;
        self.persist(|_| self.context.now() < deadline, step).await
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
            self.kubernetes.client(url, authority, &token).map_err(|it| self.setback("connect", it))?.into();
        self.client.replace(Some((session.now(), Rc::clone(&server))));
        Ok(server)
    }

    /// With the listing's version. `None` if the cluster has no such kind.
    pub async fn list(
        &self,
        kind: &ObjectKind,
        namespace: Option<&str>,
        wanted: Filter<'_>,
    ) -> Step<Option<(ListingVersion, Vec<Object>)>> {
        let listing = self.server().await?.list(kind, namespace, wanted).await;
        let listing = listing.map_err(|error| self.setback(&format!("list {kind}"), error))?;
        self.has_answered.set(true);
        let object = |json| Object { kind: kind.clone(), json };
        Ok(listing.map(|listing| (listing.version, listing.objects.into_iter().map(object).collect())))
    }

    pub async fn objects(&self, kind: &ObjectKind, namespace: Option<&str>, wanted: Filter<'_>) -> Step<Vec<Object>> {
        Ok(self.list(kind, namespace, wanted).await?.map(|(_, objects)| objects).unwrap_or_default())
    }

    /// `doing` is a verb and a kind, as a ClusterRole has them.
    pub fn setback(&self, doing: &str, error: KubeError) -> Setback {
        let may_pass = match error {
            KubeError::Busy(_) | KubeError::Outdated(_) => true,
            KubeError::Unreachable(_) => self.has_answered.get(),
            KubeError::Unauthorised(_) | KubeError::Forbidden(_) | KubeError::Refused(_) => false,
        };
        Setback { failure: self.failure(doing, error), may_pass }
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
