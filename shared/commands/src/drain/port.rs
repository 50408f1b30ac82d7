//! A cluster's API server. `janitor-kube` implements this on kube-rs.

use async_trait::async_trait;
use futures::stream::LocalBoxStream;
use serde_json::Value;

use super::gate::Change;
use super::objects::{ListingVersion, ObjectKind};

pub trait Kubernetes {
    /// Builds a client without making a call. `authority` is the CA certificate in base 64, as EKS gives it. No
    /// kubeconfig has a say in which server is reached.
    fn client(&self, endpoint: &str, authority: &str, token: &str) -> KubeResult<Box<dyn ApiServer>>;
}

#[async_trait(?Send)]
pub trait ApiServer {
    /// Lists objects page by page, and retains only those that are `wanted`. Returns `None` if the cluster has no such
    /// kind.
    async fn list(&self, kind: &ObjectKind, namespace: Option<&str>, wanted: Filter<'_>)
    -> KubeResult<Option<Listing>>;
    /// A stream of the uids of the objects that are deleted after the listing which had this version. The stream may
    /// end at any time.
    async fn deletions(&self, kind: &ObjectKind, since: &ListingVersion)
    -> KubeResult<LocalBoxStream<'static, String>>;
    /// The only way to change the cluster. Only the gate can create its argument.
    async fn apply(&self, change: &Change) -> KubeResult<()>;
}

pub type Filter<'a> = &'a dyn Fn(&Value) -> bool;

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub version: ListingVersion,
    /// The objects, each with its `apiVersion` and `kind`.
    pub objects: Vec<Value>,
}

/// Why a call to the cluster failed. Each variant has the cause in words.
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
