//! The questions. Each returns the veto that shields a thing, or `Ok` if there is none.

use std::cell::RefCell;
use std::collections::HashMap;

use super::Gate;
use super::authorisation::{nodegroup_was_refused, refusal};
use crate::Time;
use crate::inventory::Known;
use crate::model::resource_type::{ATTACHMENT, MANAGED_POLICY, NODEGROUP, SCALING_GROUP};
use crate::model::*;
use crate::plan::objection::{Judged, Objection, VetoSource, all, stop_if};
use crate::plan::reasons::{KeepReason, Veto, WaitReason};
use crate::recognise::{self, Owner};
use crate::settings::matches;
use crate::tree::{Tree, resources_of_any};

/// Thousands of leaks share one group and one cluster, so each question is worked out once in a plan.
#[derive(Default)]
pub(super) struct Answers(RefCell<HashMap<(&'static str, String), Judged>>);

impl Answers {
    pub fn once(&self, question: &'static str, subject: &str, answer: impl FnOnce() -> Judged) -> Judged {
        let key = (question, subject.to_owned());
        let known = self.0.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let answer = answer();
            self.0.borrow_mut().insert(key, answer.clone());
            answer
        })
    }
}

pub(super) fn no_keep_tag(tags: &Tags) -> Judged {
    stop_if(tags.say_keep(), Veto::KeepTag)
}

impl Gate<'_> {
    /// The keep tag on a VPC shields everything in it. So does its stack's veto, once that stack is being deleted.
    pub(super) fn vpc(&self, id: &str) -> Judged {
        let Some(vpc) = self.inventory.owners.vpcs.find(id)? else { return Ok(()) };
        stop_if(vpc.tags.say_keep(), Veto::VpcKeepTag(id.into()))?;
        self.stack_if_begun(vpc.tags.stack())
    }

    /// If EC2 lists a thing and not its VPC, one of the two reads is stale, and the VPC's tags are unknown.
    pub(super) fn vpc_is_listed(&self, id: &str) -> Judged {
        stop_if(self.inventory.owners.vpcs.find(id)?.is_none(), WaitReason::Unlisted(id.into()))
    }

    /// A stack's vetoes, which are also its root's.
    pub(super) fn stack(&self, id: &str) -> Judged {
        self.answers.once("stack", id, || {
            let veto = |stack: &str, veto| Err(Objection::Veto(VetoSource::Stack(stack.into()), veto));
            self.stacks_keep_tag(id)?;
            // One that CloudFormation has forgotten still has its name.
            let root = self.inventory.root_of(id)?;
            let (id, settings) = (root.map_or(id, |it| &it.id), self.input.settings);
            if root.is_some_and(|it| it.protected) {
                return veto(id, Veto::Protected);
            }
            if !settings.helps_stack(name_of(id)) {
                let pattern = &settings.stack_name_pattern;
                return veto(id, Veto::OutsidePattern { parameter: "StackNamePattern", pattern: pattern.clone() });
            }
            let Some(root) = root.filter(|it| has_begun(it)) else { return Ok(()) };
            let tree = Tree::read(self.inventory, root)?;
            all(tree.stacks.iter().map(|(nested, _)| self.stacks_keep_tag(&nested.id)))?;
            refusal(&tree).map_or(Ok(()), |it| veto(id, it))
        })
    }

    fn stacks_keep_tag(&self, id: &str) -> Judged {
        let stacks = [self.inventory.subjects.stack.get(id)?.as_ref(), self.inventory.root_of(id)?];
        let kept = stacks.into_iter().flatten().find(|it| it.tags.say_keep());
        kept.map_or(Ok(()), |it| Err(Objection::Veto(VetoSource::Stack(it.id.clone()), Veto::KeepTag)))
    }

    pub(super) fn stack_if_any(&self, stack: Known<Option<&str>>) -> Judged {
        stack?.map_or(Ok(()), |id| self.stack(id))
    }

    /// For what merely holds a stack's resource. A standing network's stack does not shield its tenants.
    fn stack_if_begun(&self, stack: Option<&str>) -> Judged {
        match stack {
            Some(id) if self.inventory.root_of(id)?.is_some_and(has_begun) => self.stack(id),
            Some(_) | None => Ok(()),
        }
    }

    /// A cluster's name, its keep tag now or on any record, and the stacks that made it.
    pub(super) fn cluster(&self, name: &str, vpc: Option<&str>) -> Judged {
        self.answers.once("cluster", &format!("{vpc:?} {name}"), || {
            let veto = |veto| Objection::Veto(VetoSource::Cluster(name.into()), veto);
            let pattern = self.input.settings.cluster_name_pattern.clone();
            if !matches(&pattern, name) {
                return Err(veto(Veto::OutsidePattern { parameter: "ClusterNamePattern", pattern }));
            }
            let clusters = self.owners.clusters;
            let living = clusters.living(name, vpc)?;
            let vpc = vpc.or(living.and_then(|it| it.vpc.as_deref()));
            stop_if(living.is_some_and(|it| it.tags.say_keep()), veto(Veto::KeepTag))?;
            stop_if(clusters.records(name, vpc)?.iter().any(|it| it.keep), veto(Veto::KeepTag))?;
            all(clusters.stacks(name, vpc)?.iter().map(|stack| self.clusters_stack(stack, living)))
        })
    }

    /// eksctl protects every stack, and deletes a cluster's nodegroups while the cluster's own stack still stands.
    /// So a standing stack shields its living cluster's things by its keep tag only.
    fn clusters_stack(&self, stack: &str, living: Option<&Cluster>) -> Judged {
        let stands = self.inventory.root_of(stack)?.is_some_and(|it| !has_begun(it) && it.status != DELETE_COMPLETE);
        match living.filter(|it| stands && !it.is_ending()) {
            Some(cluster) if self.owners.clusters.is_own_stack(stack, cluster)? => self.stacks_keep_tag(stack),
            Some(_) | None => self.stack(stack),
        }
    }

    /// Every cluster that these tags name.
    pub(super) fn clusters_in(&self, tags: &Tags, vpc: &str) -> Judged {
        all(Owner::of(tags).names().into_iter().map(|name| self.cluster(name, Some(vpc))))
    }

    /// The stack of a namesake that nobody recorded, where a thing's age shows that there was one. A thing with no date
    /// may be as old as the oldest of its cluster's name.
    pub(super) fn earlier_clusters_in(&self, tags: &Tags, vpc: &str, made_at: Option<Time>) -> Judged {
        let clusters = self.owners.clusters;
        let as_of = |name: &str, made_at: Option<Time>| {
            let Some(made_at) = made_at else { return Ok(()) };
            all(clusters.stacks_of_earlier_cluster(name, vpc, made_at)?.iter().map(|stack| self.stack(stack)))
        };
        all(Owner::of(tags).names().into_iter().map(|name| match made_at {
            Some(_) => as_of(name, made_at),
            // With no cluster's date to go by, every stack of that name has been asked already.
            None if clusters.first_created(name, vpc)?.is_none() => Ok(()),
            None => self
                .answers
                .once("undated", &format!("{vpc} {name}"), || as_of(name, self.owners.oldest_thing_of(name, vpc)?)),
        }))
    }

    pub(super) fn nodegroup(&self, id: &NodegroupId) -> Judged {
        self.answers.once("nodegroup", &id.to_string(), || {
            let veto = |veto| Objection::Veto(VetoSource::Nodegroup(id.clone()), veto);
            if let Some(nodegroup) = self.inventory.subjects.nodegroup.get(id)? {
                stop_if(nodegroup.tags.say_keep(), veto(Veto::KeepTag))?;
                stop_if(nodegroup_was_refused(nodegroup), veto(Veto::NotAuthorised { resource: "all of it".into() }))?;
            }
            all([self.stack_if_any(self.owners.stack_of_nodegroup(id)), self.cluster(&id.cluster, None)])
        })
    }

    /// A node's things belong to its cluster, its nodegroup, and the stack that launched it.
    pub(super) fn node(&self, node: &Instance, vpc: &str) -> Judged {
        let nodegroup = recognise::nodegroup_of(node).map_or(Ok(()), |id| self.nodegroup(&id));
        all([self.clusters_in(&node.tags, vpc), nodegroup, self.stack_if_any(Ok(node.tags.stack()))])
    }

    /// A group shields what holds it if it is a shielded cluster's or nodegroup's, or a shielded deletion's.
    pub(super) fn holding_group(&self, vpc: &str, id: &str) -> Judged {
        self.answers.once("group", id, || {
            let group = self.inventory.group(vpc, id)?.ok_or_else(|| WaitReason::Unlisted(id.into()))?;
            let nodegroup = self.owners.nodegroup_of(group).map_err(Objection::from);
            all([
                self.clusters_in(&group.tags, vpc),
                nodegroup.and_then(|it| it.map_or(Ok(()), |it| self.nodegroup(&it.id))),
                self.stack_if_begun(group.tags.stack()),
                group.tags.stack().map_or(Ok(()), |stack| self.maker_of_nodes(stack, vpc)),
            ])
        })
    }

    /// The groups in the stack of a cluster or a nodegroup count as that one's, whatever their tags.
    fn maker_of_nodes(&self, stack: &str, vpc: &str) -> Judged {
        let resources = resources_of_any(self.inventory, stack)?;
        let mut clusters = resources.iter().filter(|it| it.is_cluster() && !it.id.is_empty()).peekable();
        if clusters.peek().is_some() {
            return all(clusters.map(|it| self.cluster(&it.id, Some(vpc))));
        }
        let has_nodes = resources.iter().any(|it| it.kind == NODEGROUP || it.kind == SCALING_GROUP);
        if has_nodes { self.stack(stack) } else { Ok(()) }
    }

    pub(super) fn holding_subnet(&self, id: &str) -> Judged {
        let subnet = self.inventory.subjects.subnets.find(id)?.ok_or_else(|| WaitReason::Unlisted(id.into()))?;
        self.stack_if_begun(subnet.tags.stack())
    }

    /// A public address holds the attachment of the VPC's internet gateway.
    pub(super) fn holding_gateway(&self, vpc: &str) -> Judged {
        self.stack_if_begun(self.owners.stack_of(ATTACHMENT, &format!("IGW|{vpc}"))?)
    }

    /// An instance profile's tag and its stack. IAM is global, so that stack may be in any covered region.
    pub(super) fn profile(&self, name: &str) -> Judged {
        no_keep_tag(self.inventory.owners.profile_tags.get(name)?)?;
        let stacks = self.owners.clusters.stacks_of_profile(name)?;
        all(stacks.into_iter().map(|stack| self.stack(stack)).chain([self.in_no_stack_elsewhere(name)]))
    }

    /// A policy's attachments are its stack's if the template makes them, or does not show whether it does.
    pub(super) fn attachments_of(&self, policy_arn: &str) -> Judged {
        let Some(stack) = self.owners.stack_of(MANAGED_POLICY, policy_arn)? else { return Ok(()) };
        let Err(veto) = self.stack(stack) else { return Ok(()) };
        let resource = resources_of_any(self.inventory, stack)?.iter().find(|it| it.id == policy_arn);
        let declared = resource.map(|it| self.inventory.declaration(stack, &it.logical_id)).transpose()?.flatten();
        stop_if(declared.is_none_or(|it| it.lists_roles), veto)
    }

    /// The vetoes of another region's stack are not read, so what it has stays.
    fn in_no_stack_elsewhere(&self, name: &str) -> Judged {
        let regions = self.owners.covered_regions()?.into_iter().filter(|it| **it != self.inventory.region);
        all(regions.map(|region| match self.inventory.subjects.stack_listing.get(&(region.clone(), name.into()))? {
            Some(stack) => Err(KeepReason::StackOwned(stack.clone()).into()),
            None => Ok(()),
        }))
    }
}

/// CloudFormation is deleting the stack's resources, or has failed to.
fn has_begun(root: &Stack) -> bool {
    root.is_being_deleted() || root.status == ROLLBACK_FAILED
}
