//! The clusters in the output of Terraform's `show -json`.
//!
//! That output holds secrets. It is read as a stream, only the clusters' ARNs are kept, and no error quotes it.

use janitor_core::target::TargetSpec;
use serde::Deserialize;
use serde_json::Value;

/// A state or a plan.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Shown {
    values: Values,
    resource_changes: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Values {
    root_module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module {
    resources: Vec<Resource>,
    child_modules: Vec<Module>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    mode: String,
    r#type: String,
    values: Option<Attributes>,
    change: PlannedChange,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlannedChange {
    actions: Vec<String>,
    before: Option<Attributes>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attributes {
    arn: Value,
}

impl Shown {
    /// For a state. A cluster that it only reads, as a data source, is left out.
    pub fn managed_clusters(self) -> Vec<TargetSpec> {
        let (mut resources, mut modules) = (Vec::new(), vec![self.values.root_module]);
        while let Some(module) = modules.pop() {
            resources.extend(module.resources);
            modules.extend(module.child_modules);
        }
        resources.into_iter().filter_map(Resource::into_cluster).collect()
    }

    /// For a plan. A replacement has two actions, and is left out because the cluster comes back.
    pub fn deleted_clusters(self) -> Vec<TargetSpec> {
        let deleted = self.resource_changes.into_iter().filter(|resource| resource.change.actions == ["delete"]);
        deleted.filter_map(Resource::into_cluster).collect()
    }
}

impl Resource {
    fn into_cluster(self) -> Option<TargetSpec> {
        let is_cluster = self.mode == "managed" && self.r#type == "aws_eks_cluster";
        TargetSpec::recognise(self.values.or(self.change.before).filter(|_| is_cluster)?.arn.as_str()?)
    }
}
