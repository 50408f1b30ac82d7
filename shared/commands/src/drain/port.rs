//! A cluster's API server. `janitor-kube` implements this on kube-rs.

use async_trait::async_trait;
use futures::stream::LocalBoxStream;
use serde_json::Value;

use super::gate::Change;
use super::objects::ObjectKind;

pub trait Kubernetes {
    /// Makes no call. `authority` is in base 64, as EKS gives it. Nothing else decides which server is reached.
    fn client(&self, endpoint: &str, authority: &str, token: &str) -> KubeResult<Box<dyn ApiServer>>;
}

#[async_trait(?Send)]
pub trait ApiServer {
    /// `None` if the cluster has no such kind. It is read in pages, and only what is `wanted` is kept.
    async fn list(&self, kind: &ObjectKind, namespace: Option<&str>, wanted: Filter<'_>)
    -> KubeResult<Option<Listing>>;
    /// The uid of each object that goes after the listing which had this version. It may end at any time.
    async fn deletions(&self, kind: &ObjectKind, since: &ListingVersion)
    -> KubeResult<LocalBoxStream<'static, String>>;
    /// The only way to change the cluster. Its argument can come from the gate alone.
    async fn apply(&self, change: &Change) -> KubeResult<()>;
}

pub type Filter<'a> = &'a dyn Fn(&Value) -> bool;

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub version: ListingVersion,
    /// Each with its `apiVersion` and `kind`.
    pub objects: Vec<Value>,
}

/// Where a watch must begin, to go on from a listing.
#[derive(Clone, Debug, Default)]
pub struct ListingVersion {
    /// Such as `karpenter.sh/v1`. The other versions of a group need not have the kind.
    pub api: String,
    pub resource: String,
}

/// Each holds the cause in words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KubeError {
    /// No answer came, so a change may have been made.
    Unreachable(String),
    /// The cluster asks for fewer calls, and has not acted on this one.
    Busy(String),
    /// The cluster does not know the caller.
    Unauthorised(String),
    Forbidden(String),
    /// The object has changed, or has gone, since it was read.
    Outdated(String),
    Refused(String),
}

pub type KubeResult<T> = Result<T, KubeError>;
