//! The checks for vetoes. Each returns the veto that covers a thing, or `Ok` if there is none.

use super::Gate;
use super::authorisation::{denial, nodegroup_was_denied};
use crate::Time;
use crate::inventory::Known;
use crate::model::resource_type::{ATTACHMENT, MANAGED_POLICY, NODEGROUP, SCALING_GROUP};
use crate::model::*;
use crate::plan::objection::{Judged, Objection, VetoSource, all, stop_if};
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::recognise::{self, OwningCluster};
use crate::settings::matches;
use crate::tree::{Tree, resources_of_any};

pub(super) fn no_keep_tag(tags: &Tags) -> Judged {
    stop_if(tags.say_keep(), Veto::KeepTag)
}

impl Gate<'_> {
    /// The keep tag on a VPC covers everything in the VPC. So does a veto on the VPC's stack, once that stack is being
    /// deleted.
    pub(super) fn no_veto_on_vpc(&self, id: &VpcId) -> Judged {
        let Some(vpc) = self.inventory.owners.vpcs.find(id)? else { return Ok(()) };
        stop_if(vpc.tags.say_keep(), Veto::VpcKeepTag(id.into()))?;
        self.no_veto_on_stack_if_deleting(vpc.tags.stack())
    }

    /// If EC2 lists a thing but not its VPC, one of the two reads is stale, and the VPC's tags are unknown.
    pub(super) fn vpc_is_listed(&self, id: &VpcId) -> Judged {
        stop_if(self.inventory.owners.vpcs.find(id)?.is_none(), WaitReason::Unlisted(id.into()))
    }

    /// Checks a stack. A nested stack is also covered by every veto on its root.
    pub(super) fn no_veto_on_stack(&self, id: &StackId) -> Judged {
        self.answers.once("stack", id, || {
            let veto = |stack: &StackId, veto| Err(Objection::Veto(VetoSource::Stack(stack.into()), veto));
            self.stack_has_no_keep_tag(id)?;
            // CloudFormation forgets a stack 90 days after its deletion. The name can still be read from the id, and is
            // still matched against the pattern.
            let root = self.inventory.root_of(id)?;
            let (id, settings) = (root.map_or(id, |it| &it.id), self.input.settings);
            if root.is_some_and(|it| it.protected) {
                return veto(id, Veto::Protected);
            }
            if !settings.helps_stack(name_of(id)) {
                let pattern = &settings.stack_name_pattern;
                return veto(id, Veto::OutsidePattern { parameter: "StackNamePattern", pattern: pattern.clone() });
            }
            let Some(root) = root.filter(|it| deletion_has_begun(it)) else { return Ok(()) };
            let tree = Tree::read(self.inventory, root)?;
            all(tree.stacks.iter().map(|(nested, _)| self.stack_has_no_keep_tag(&nested.id)))?;
            denial(&tree).map_or(Ok(()), |it| veto(id, it))
        })
    }

    fn stack_has_no_keep_tag(&self, id: &StackId) -> Judged {
        let stacks = [self.inventory.subjects.stack.get(id)?.as_ref(), self.inventory.root_of(id)?];
        let kept = stacks.into_iter().flatten().find(|it| it.tags.say_keep());
        kept.map_or(Ok(()), |it| Err(Objection::Veto(VetoSource::Stack(it.id.clone()), Veto::KeepTag)))
    }

    pub(super) fn no_veto_on_stack_if_any(&self, stack: Known<Option<&StackId>>) -> Judged {
        stack?.map_or(Ok(()), |id| self.no_veto_on_stack(id))
    }

    /// Checks a stack only if it is being deleted. This is for a thing that merely holds one of the stack's resources:
    /// the stack of a shared network that stays does not cover everything that uses the network.
    fn no_veto_on_stack_if_deleting(&self, stack: Option<&StackId>) -> Judged {
        match stack {
            Some(id) if self.inventory.root_of(id)?.is_some_and(deletion_has_begun) => self.no_veto_on_stack(id),
            Some(_) | None => Ok(()),
        }
    }

    /// Checks a cluster's name against the pattern, its keep tag now and on every record, and the stacks that made it.
    pub(super) fn no_veto_on_cluster(&self, name: &ClusterName, vpc: Option<&VpcId>) -> Judged {
        self.answers.once("cluster", &format!("{vpc:?} {name}"), || {
            let veto = |veto| Objection::Veto(VetoSource::Cluster(name.into()), veto);
            let pattern = self.input.settings.cluster_name_pattern.clone();
            if !matches(&pattern, name) {
                return Err(veto(Veto::OutsidePattern { parameter: "ClusterNamePattern", pattern }));
            }
            let clusters = self.ownership.clusters;
            let living = clusters.living(name, vpc)?;
            let vpc = vpc.or(living.and_then(|it| it.vpc.as_deref()));
            stop_if(living.is_some_and(|it| it.tags.say_keep()), veto(Veto::KeepTag))?;
            stop_if(clusters.records(name, vpc)?.iter().any(|it| it.keep), veto(Veto::KeepTag))?;
            all(clusters.stacks(name, vpc)?.iter().map(|stack| self.no_veto_on_clusters_stack(stack, living)))
        })
    }

    /// eksctl turns on termination protection for every stack, and deletes a cluster's nodegroups while the cluster's
    /// own stack is untouched. So while the cluster lives and nobody is deleting its stack, only that stack's keep tag
    /// counts.
    fn no_veto_on_clusters_stack(&self, stack: &StackId, living: Option<&Cluster>) -> Judged {
        let stands =
            self.inventory.root_of(stack)?.is_some_and(|it| !deletion_has_begun(it) && it.status != DELETE_COMPLETE);
        match living.filter(|it| stands && !it.is_ending()) {
            Some(cluster) if self.ownership.clusters.is_own_stack(stack, cluster)? => self.stack_has_no_keep_tag(stack),
            Some(_) | None => self.no_veto_on_stack(stack),
        }
    }

    /// Checks every cluster that these tags name.
    pub(super) fn no_veto_on_tagged_clusters(&self, tags: &Tags, vpc: &VpcId) -> Judged {
        all(OwningCluster::of(tags).names().into_iter().map(|name| self.no_veto_on_cluster(name, Some(vpc))))
    }

    /// Checks the stacks of earlier clusters of the same name, where the thing's age shows that there was one that is
    /// not on record. A thing with no creation time is assumed to be as old as the oldest thing with its cluster's
    /// tags.
    pub(super) fn no_veto_on_earlier_clusters(&self, tags: &Tags, vpc: &VpcId, made_at: Option<Time>) -> Judged {
        let clusters = self.ownership.clusters;
        let as_of = |name: &ClusterName, made_at: Option<Time>| {
            let Some(made_at) = made_at else { return Ok(()) };
            all(clusters
                .stacks_of_earlier_cluster(name, vpc, made_at)?
                .iter()
                .map(|stack| self.no_veto_on_stack(stack)))
        };
        all(OwningCluster::of(tags).names().into_iter().map(|name| match made_at {
            Some(_) => as_of(name, made_at),
            // If no cluster of this name has a known creation time, the search for its stacks has already covered all
            // of them.
            None if clusters.first_created(name, vpc)?.is_none() => Ok(()),
            None => self
                .answers
                .once("undated", &format!("{vpc} {name}"), || as_of(name, self.ownership.oldest_thing_of(name, vpc)?)),
        }))
    }

    pub(super) fn no_veto_on_nodegroup(&self, id: &NodegroupId) -> Judged {
        self.answers.once("nodegroup", &id.to_string(), || {
            let veto = |veto| Objection::Veto(VetoSource::Nodegroup(id.clone()), veto);
            if let Some(nodegroup) = self.inventory.subjects.nodegroup.get(id)? {
                stop_if(nodegroup.tags.say_keep(), veto(Veto::KeepTag))?;
                stop_if(nodegroup_was_denied(nodegroup), veto(Veto::NotAuthorised { resource: "all of it".into() }))?;
            }
            all([
                self.no_veto_on_stack_if_any(self.ownership.stack_of_nodegroup(id)),
                self.no_veto_on_cluster(&id.cluster, None),
            ])
        })
    }

    /// Checks all that a node's ENIs belong to: the node's cluster, its nodegroup, and the stack that launched it.
    pub(super) fn no_veto_on_node(&self, node: &Instance, vpc: &VpcId) -> Judged {
        let nodegroup = recognise::nodegroup_of(node).map_or(Ok(()), |id| self.no_veto_on_nodegroup(&id));
        all([
            self.no_veto_on_tagged_clusters(&node.tags, vpc),
            nodegroup,
            self.no_veto_on_stack_if_any(Ok(node.tags.stack())),
        ])
    }

    /// Checks a security group on behalf of a thing that holds it. The thing is covered by a veto on the group's
    /// cluster or nodegroup, and by one on the group's stack if that is being deleted.
    pub(super) fn no_veto_on_held_group(&self, vpc: &VpcId, id: &str) -> Judged {
        self.answers.once("group", id, || {
            let group = self.inventory.group(vpc, id)?.ok_or_else(|| WaitReason::Unlisted(id.into()))?;
            let nodegroup = self.ownership.nodegroup_of(group).map_err(Objection::from);
            all([
                self.no_veto_on_tagged_clusters(&group.tags, vpc),
                nodegroup.and_then(|nodegroup| nodegroup.map_or(Ok(()), |it| self.no_veto_on_nodegroup(&it.id))),
                self.no_veto_on_stack_if_deleting(group.tags.stack()),
                group.tags.stack().map_or(Ok(()), |stack| self.no_veto_on_compute_of_stack(stack, vpc)),
            ])
        })
    }

    /// A group in the stack of a cluster or a nodegroup counts as belonging to that cluster or nodegroup, whatever its
    /// tags say.
    fn no_veto_on_compute_of_stack(&self, stack: &StackId, vpc: &VpcId) -> Judged {
        let resources = resources_of_any(self.inventory, stack)?;
        let mut clusters = resources.iter().filter(|it| it.is_cluster() && !it.id.is_empty()).peekable();
        if clusters.peek().is_some() {
            return all(clusters.map(|it| self.no_veto_on_cluster(ClusterName::new(&it.id), Some(vpc))));
        }
        let has_nodes = resources.iter().any(|it| it.kind == NODEGROUP || it.kind == SCALING_GROUP);
        if has_nodes { self.no_veto_on_stack(stack) } else { Ok(()) }
    }

    pub(super) fn no_veto_on_held_subnet(&self, id: &str) -> Judged {
        let subnet = self.inventory.subjects.subnets.find(id)?.ok_or_else(|| WaitReason::Unlisted(id.into()))?;
        self.no_veto_on_stack_if_deleting(subnet.tags.stack())
    }

    /// An ENI with a public address holds the attachment of the VPC's internet gateway.
    pub(super) fn no_veto_on_held_gateway(&self, vpc: &VpcId) -> Judged {
        self.no_veto_on_stack_if_deleting(self.ownership.stack_of(ATTACHMENT, &format!("IGW|{vpc}"))?)
    }

    /// Checks an instance profile's keep tag and its stack. IAM is global, so that stack may be in any covered region.
    pub(super) fn no_veto_on_profile(&self, name: &str) -> Judged {
        no_keep_tag(self.inventory.owners.profile_tags.get(name)?)?;
        let stacks = self.ownership.clusters.stacks_of_profile(name)?;
        all(stacks.into_iter().map(|stack| self.no_veto_on_stack(stack)).chain([self.in_no_stack_elsewhere(name)]))
    }

    /// A veto on a managed policy's stack covers the policy's attachments if the template makes them, or does not show
    /// whether it does.
    pub(super) fn no_veto_on_policy_attachments(&self, policy_arn: &str) -> Judged {
        let Some(stack) = self.ownership.stack_of(MANAGED_POLICY, policy_arn)? else { return Ok(()) };
        let Err(veto) = self.no_veto_on_stack(stack) else { return Ok(()) };
        let resource = resources_of_any(self.inventory, stack)?.iter().find(|it| it.id == policy_arn);
        let declared = resource.map(|it| self.inventory.declaration(stack, &it.logical_id)).transpose()?.flatten();
        stop_if(declared.is_none_or(|it| it.lists_roles), veto)
    }

    /// Stacks in other regions are not checked for vetoes, so an instance profile that belongs to one is kept.
    fn in_no_stack_elsewhere(&self, name: &str) -> Judged {
        let regions = self.ownership.covered_regions()?.into_iter().filter(|it| **it != self.inventory.region);
        all(regions.map(|region| match self.inventory.subjects.stack_listing.get(&(region.clone(), name.into()))? {
            Some(stack) => Err(KeepReason::StackOwned(stack.clone().into()).into()),
            None => Ok(()),
        }))
    }
}

/// Whether CloudFormation is deleting the stack's resources, or has tried to and failed.
fn deletion_has_begun(root: &Stack) -> bool {
    root.is_being_deleted() || root.status == ROLLBACK_FAILED
}
