//! The next step that a person is given, for each reason to keep a thing or to wait for it.

use itertools::Itertools;

use super::by_hand::ByHand;
use crate::error::Trouble;
use crate::inventory::Inventory;
use crate::model::resource_type::MANAGED_POLICY;
use crate::model::{KEEP_TAG, StackId, is_id, is_one_name, name_of};
use crate::plan::{Detail, KeepReason, Kind, Thing, Veto};
use crate::settings::Settings;
use crate::target::Target;
use crate::text::{Command, NextStep};

/// What advice depends on, in addition to the thing itself.
#[derive(Clone, Copy)]
pub(crate) struct Advisor<'a> {
    pub target: &'a Target,
    /// The settings with which `fix` would do what this job did.
    pub settings: &'a Settings,
    pub inventory: &'a Inventory,
}

impl Advisor<'_> {
    pub fn fix(&self) -> Option<Command> {
        self.settings.fix_command(self.target, &self.inventory.region)
    }

    /// If a flag would let `fix` get past this reason, adds the flag to `settings` and returns what must be true for
    /// the flag to be right.
    pub fn overrule(&self, reason: &KeepReason, thing: &Thing, settings: &mut Settings) -> Option<String> {
        let stated = &mut settings.stated;
        Some(match reason {
            KeepReason::OrphanNode(_) => {
                stated.being_deleted |= self.target.is_network();
                settings.terminate_orphan_nodes = true;
                "the pods on its nodes can be stopped".into()
            }
            KeepReason::Unowned if self.target.cluster().is_none() && !settings.remove_unowned_interfaces => {
                stated.being_deleted |= self.target.is_network();
                settings.remove_unowned_interfaces = true;
                "nobody needs the detached ENIs that are kept".into()
            }
            KeepReason::ClusterUnproven(name) if is_one_name(name) => {
                stated.gone.insert(name.clone());
                format!("you know that cluster {name} is gone, and is not a self-managed cluster or a live one's alias")
            }
            KeepReason::VpcStays(_) if self.target.is_network() && !stated.being_deleted && !self.names_vpc() => {
                stated.being_deleted = true;
                format!("you are deleting {}", self.target.title())
            }
            KeepReason::GroupNotDoomed | KeepReason::VpcNotDoomed
                if self.target.is_network() && !stated.being_deleted =>
            {
                let is_enough = *reason == KeepReason::GroupNotDoomed
                    || !matches!(self.target, Target::Subnet { .. } | Target::SecurityGroup { .. });
                if !is_enough {
                    return None;
                }
                stated.being_deleted = true;
                format!("you are deleting {}", self.target.title())
            }
            KeepReason::RegionsForbidden { allowed, .. } => {
                settings.regions = allowed.clone();
                "you know that no instance runs in the forbidden regions".into()
            }
            // A name that contains a comma or a wildcard would widen the pattern to more than itself, so no flag is
            // offered for it.
            KeepReason::Veto(Veto::OutsidePattern { .. }) if !thing.id.contains([',', '*', '?']) => {
                let pattern = match thing.kind {
                    Kind::Stack => &mut settings.stack_name_pattern,
                    Kind::Role => &mut settings.role_name_pattern,
                    _ => &mut settings.cluster_name_pattern,
                };
                *pattern += &format!(",{}", thing.id);
                format!("the janitor should work on {}, with your own permissions", thing.id)
            }
            KeepReason::MayHaveBeenKept | KeepReason::LiveWithoutBlocker(_) => {
                format!("{} should really be deleted", thing.id)
            }
            KeepReason::AttemptIsOver | KeepReason::TakenBack(_) => {
                format!("{} should still be deleted", self.target.title())
            }
            KeepReason::Veto(Veto::NothingToDoWithEks) => "this stack is yours, and should be deleted".into(),
            _ => return None,
        })
    }

    fn names_vpc(&self) -> bool {
        self.target.network_resources().iter().any(|id| is_id("vpc", id))
    }

    pub fn aws(&self, words: &str, flag: &str, value: &str) -> Command {
        Command::aws(words, &self.inventory.region).flag(flag, value)
    }

    /// The command with which a person deletes the job's stack or nodegroup again.
    pub fn delete_again(&self) -> Option<Command> {
        match self.target {
            Target::Stack { id } => Some(self.aws("cloudformation delete-stack", "stack-name", id)),
            Target::Nodegroup { id, .. } => {
                Some(self.aws("eks delete-nodegroup", "cluster-name", &id.cluster).flag("nodegroup-name", &id.name))
            }
            _ => None,
        }
    }

    /// `holds` has the ids of the resources that the thing holds.
    pub fn for_kept(&self, reason: &KeepReason, thing: &Thing, holds: &[String]) -> NextStep {
        let by_hand = ByHand { thing, inventory: self.inventory };
        let step = |advice: &str, command: Command| NextStep::new(advice, Some(command));
        let remove = |condition: &str| by_hand.removal().when(condition);
        // A live thing that only holds security groups need not be deleted. It is enough to take the groups off it.
        let only_uses_groups = !holds.is_empty() && holds.iter().all(|id| is_id("sg", id));
        let free = |condition: &str| match by_hand.take_off(holds).filter(|_| only_uses_groups) {
            Some(step) => step.when("It can stay"),
            None => remove(condition),
        };
        match reason {
            KeepReason::OrphanNode(_) => remove("If its workload can be stopped"),
            KeepReason::Unowned => remove("If nobody needs it"),
            _ if self.fix().is_some() && self.overrule(reason, thing, &mut self.settings.clone()).is_some() => {
                NextStep::new("Only you can decide that: see the last step", None)
            }
            KeepReason::Veto(veto) => self.for_vetoed(veto, thing),
            KeepReason::MayBeInKeptVpc(vpc) => self.for_vetoed(&Veto::VpcKeepTag(vpc.clone()), thing),
            KeepReason::Vetoed(_) => remove("If you still want it gone"),
            KeepReason::NotRead => NextStep::new("Save the inventory again with this version and these flags", None),
            KeepReason::Unreadable(error) if error.is(Trouble::DeploymentUnread) => NextStep::new(
                format!("Allow {}. Or, if you know that no janitor is deployed, give --deployment none", error.action),
                None,
            ),
            KeepReason::Unreadable(error) => {
                NextStep::new(format!("Allow {}, in IAM and in any organisation policy", error.action), None)
            }
            KeepReason::DamagedRecord(_) => NextStep::new(
                "Use the release that wrote that record. Or delete the record, if you know that the cluster had no keep tag",
                None,
            ),
            KeepReason::CallFailed { code, .. } => match (&thing.detail, code.as_str()) {
                (Detail::Balancer { .. }, "ResourceInUse") => by_hand.what_uses_balancer(),
                (Detail::Stack { .. } | Detail::Nodegroup(_), _) => {
                    self.delete_yourself("With a role that is allowed to")
                }
                _ => remove("With a role that is allowed to"),
            },
            KeepReason::TooSlow => remove("Try again when AWS is quicker. Or, if nothing has begun to use it"),
            KeepReason::TooManyBalancers => NextStep::new("The command checks them all: see the last step", None),
            KeepReason::StackUnknown(_) => remove("If the stack that made it has no veto"),
            KeepReason::RegionsForbidden { .. } => remove("If no instance runs in those regions"),
            KeepReason::UnknownId => self.delete_yourself("Once nothing holds it"),
            KeepReason::Shared(names) => free(&format!("Once none of {} needs it", names.iter().join(", "))),
            KeepReason::NeverRemoved | KeepReason::NotFromKubernetes | KeepReason::ServiceOwned(_)
                if self.may_be_deleted_by_tool(thing, holds) =>
            {
                step(
                    "Your destroy deletes this itself, if it made it. To see who did",
                    self.aws("ec2 describe-tags", "filters", &format!("Name=resource-id,Values={}", thing.owner_id())),
                )
            }
            KeepReason::NoCluster | KeepReason::NotFromKubernetes | KeepReason::NeverRemoved => {
                free("If nobody needs it")
            }
            KeepReason::VpcNotDoomed => match (&thing.detail, &thing.vpc, self.target) {
                (Detail::StackResource { .. }, ..) => {
                    self.delete_yourself("It would open the VPC's default group again. If it may")
                }
                (_, Some(vpc), target) if !matches!(target, Target::Stack { .. }) => {
                    let settings = self.settings.stating(|it| it.being_deleted = true);
                    let fix = settings.fix_command(&Target::Vpc { id: vpc.clone() }, &self.inventory.region);
                    NextStep::new("If the whole VPC is being deleted, say so", fix)
                }
                _ => remove("If nothing in the VPC needs it"),
            },
            KeepReason::GroupNotDoomed | KeepReason::VpcStays(_) => remove("If the group that it names should go"),
            KeepReason::ClusterAlive(name) if self.target.cluster() == Some(name) && thing.kind == Kind::Cluster => {
                NextStep::new("See the last step", None)
            }
            KeepReason::ClusterAlive(name) => by_hand.in_live_cluster(name, holds),
            KeepReason::ClusterUnproven(_) => remove("If you know that its cluster is gone"),
            KeepReason::StackOwned(stack) => {
                let list = self.aws("cloudformation list-stack-resources", "stack-name", name_of(stack));
                match self.target {
                    Target::Stack { id } if name_of(id) == stack => {
                        remove("Its template retains it. If it can be deleted")
                    }
                    _ => step("Take it out of that stack, or delete the stack. To see what else that has", list),
                }
            }
            KeepReason::OtherAccount(account) => {
                NextStep::new(format!("Ask the owner of account {account} to remove it"), None)
            }
            KeepReason::ServiceOwned(_) | KeepReason::InstanceAlive => free("If nobody needs it"),
            KeepReason::Abandoned(_) => remove("Nothing uses it, so"),
            KeepReason::ServesPod => {
                let find = Command::new("kubectl get securitygrouppolicies").switch("all-namespaces");
                step("Delete the pod or change its SecurityGroupPolicy, and the interface goes too. To find that", find)
            }
            KeepReason::UsesRole(_) | KeepReason::UnseenNodeLives(_) => remove("If its workload can be stopped"),
            KeepReason::HealthyTarget(_)
            | KeepReason::LiveTarget(_)
            | KeepReason::NoTargetGroup
            | KeepReason::ForeignTargetGroup(_) => free("Once its traffic has moved elsewhere"),
            KeepReason::MadeLater(_) | KeepReason::SiblingServes(_) | KeepReason::LiveClusterAdmits { .. } => {
                remove("A live cluster's controller may run under that name. If none does")
            }
            KeepReason::ProfileInUse(_) => remove("If nothing will start a node with it again"),
            KeepReason::Bystander(resource) => {
                self.delete_yourself(&format!("Move it, or delete it. Or, if it can do without {resource}"))
            }
            KeepReason::MayBeAdopted => free("If it is not meant to outlive the cluster"),
            KeepReason::FailedToDelete => NextStep::new("To finish that", self.fix_of(thing)),
            KeepReason::ServiceRoleGone => NextStep::new("See the last step", None),
            KeepReason::DeletionProtection | KeepReason::TerminationProtection { .. } => self.lift_protection(thing),
            KeepReason::RolledBack(_) | KeepReason::PartOfCluster => remove("If it can be deleted"),
            KeepReason::NodegroupHangs { scaling_group: Some(group), .. } => step(
                "If its nodes may end at once, delete that Auto Scaling group, and EKS will finish",
                self.aws("autoscaling delete-auto-scaling-group", "auto-scaling-group-name", group)
                    .switch("force-delete"),
            ),
            KeepReason::NodegroupHangs { .. } => by_hand.if_it_stays(),
            KeepReason::UsedBy(id) | KeepReason::VpcInUse(id) => NextStep::new(format!("Deal with {id} first"), None),
            KeepReason::RoleServesOthers(_) => step(
                "Once nothing uses the role, take off what is listed with it. To see when it was last used",
                Command::new("aws iam get-role").flag("role-name", &thing.id).flag("query", "Role.RoleLastUsed"),
            ),
            KeepReason::NodegroupAlive(_) => remove("If its pods can be stopped"),
            KeepReason::RetryNotReady => remove("Deal with the other things first. Or, once nothing uses the role"),
            KeepReason::NotBeingDeleted => NextStep::new("Delete the stack first", None),
            KeepReason::RollbackFailed => self.delete_yourself("If it can be deleted"),
            KeepReason::FailedOtherwise(_) => self.for_failed(thing),
            KeepReason::MayContainData
            | KeepReason::LiveWithoutBlocker(_)
            | KeepReason::MayHaveBeenKept
            | KeepReason::AttemptIsOver
            | KeepReason::TakenBack(_) => self.delete_yourself("If it can be deleted"),
            KeepReason::Recreated => match &thing.detail {
                Detail::StackResource { stack, logical_id, .. } => {
                    step("Delete the stack without it", self.delete_retaining(stack, [logical_id.as_str()]))
                }
                _ => NextStep::new("Delete the stack by hand, and retain this resource", None),
            },
            KeepReason::RetriesSpent { .. } => {
                let failures = self.aws("cloudformation describe-stack-events", "stack-name", &thing.id);
                let query =
                    "StackEvents[?ResourceStatus=='DELETE_FAILED'].[Timestamp,LogicalResourceId,ResourceStatusReason]";
                match thing.kind {
                    Kind::Stack => step(
                        "Something keeps coming back, or cannot be seen. To read every failure",
                        failures.flag("query", query),
                    ),
                    _ => self.delete_yourself("Something keeps coming back, or cannot be seen. Once that is fixed"),
                }
            }
        }
    }

    /// The command that finishes the deletion of a stack or a nodegroup which is not the job's own.
    fn fix_of(&self, thing: &Thing) -> Option<Command> {
        let target = match &thing.detail {
            Detail::Stack { id } => Target::Stack { id: id.clone() },
            Detail::Nodegroup(id) => Target::Nodegroup { id: id.clone(), created_at: None },
            _ => return None,
        };
        self.settings.fix_command(&target, &self.inventory.region)
    }

    fn for_vetoed(&self, veto: &Veto, thing: &Thing) -> NextStep {
        match veto {
            Veto::KeepTag => self.lift_keep_tag(thing),
            Veto::VpcKeepTag(_) if matches!(thing.detail, Detail::StackResource { .. }) => {
                self.delete_yourself("If it can be deleted")
            }
            Veto::VpcKeepTag(vpc) => NextStep::new(
                "If the VPC's leftovers can be deleted, take its tag off",
                Some(self.untag(vpc, KEEP_TAG)),
            ),
            Veto::Protected => self.lift_protection(thing),
            Veto::OutsidePattern { parameter, .. } => NextStep::new(format!("To include it, widen {parameter}"), None),
            Veto::OwnRoleDenied { role, .. } => NextStep::new(
                format!("Your own permissions do not matter here. Allow {role} to delete it, or leave it behind"),
                None,
            ),
            Veto::NotAuthorised { .. } | Veto::NothingToDoWithEks => {
                NextStep::new("If it should go, somebody with the permission must delete it", self.deletion_of(thing))
            }
        }
    }

    pub fn for_waiting(&self, thing: &Thing) -> NextStep {
        ByHand { thing, inventory: self.inventory }.if_it_stays()
    }

    pub fn delete_retaining<'a>(&self, stack: &StackId, logical_ids: impl IntoIterator<Item = &'a str>) -> Command {
        self.aws("cloudformation delete-stack", "stack-name", stack).list("retain-resources", logical_ids)
    }

    /// Whether the thing may be a part of the network that the person's own tool has yet to delete. That is possible
    /// only if the target is not a stack.
    fn may_be_deleted_by_tool(&self, thing: &Thing, holds: &[String]) -> bool {
        thing.is_part_of_network() && self.target.is_network() && !holds.iter().all(|id| is_id("sg", id))
    }

    fn delete_yourself(&self, condition: &str) -> NextStep {
        let what = self.target.retriable().unwrap_or("stack");
        NextStep::new(format!("{condition}, delete the {what} yourself"), self.delete_again())
    }

    fn is_own_stack(&self, id: &StackId) -> bool {
        let root = self.inventory.subjects.stack.peek(id).and_then(|it| it.as_ref()?.root.as_deref());
        matches!(self.target, Target::Stack { id: own } if own == root.unwrap_or(id))
    }

    fn deletion_of(&self, thing: &Thing) -> Option<Command> {
        ByHand { thing, inventory: self.inventory }.removal().command
    }

    fn untag(&self, id: &str, key: &str) -> Command {
        self.aws("ec2 delete-tags", "resources", id).flag("tags", &format!("Key={key}"))
    }

    fn lift_keep_tag(&self, thing: &Thing) -> NextStep {
        let (id, key) = (thing.id.as_str(), thing.keep_key.as_deref());
        let untag = key.and_then(|key| match &thing.detail {
            Detail::Balancer { classic: true, .. } => {
                Some(self.aws("elb remove-tags", "load-balancer-names", id).flag("tags", key))
            }
            Detail::Balancer { .. } | Detail::TargetGroup => {
                Some(self.aws("elbv2 remove-tags", "resource-arns", id).flag("tag-keys", key))
            }
            Detail::Role => Some(Command::new("aws iam untag-role").flag("role-name", id).flag("tag-keys", key)),
            Detail::Nodegroup(_) => None,
            _ => Some(self.untag(id, key)),
        });
        match (untag, &thing.detail) {
            (Some(untag), _) => NextStep::new("If it can be deleted, take the tag off", Some(untag)),
            (None, Detail::Cluster) => NextStep::new(
                "A keep tag that was on the cluster when it was deleted cannot be lifted. Remove by hand what you do not need",
                None,
            ),
            // A stack that has failed to delete cannot be updated, so its tags cannot be removed.
            (None, Detail::Stack { id }) if self.is_own_stack(id) => {
                self.delete_yourself("If it can be deleted, remove by hand what is kept because of it. After that")
            }
            (None, Detail::Stack { .. }) => {
                NextStep::new("Ask that stack's owner to change it, or to take the tag off", None)
            }
            (None, Detail::StackResource { .. } | Detail::Nodegroup(_)) => self.delete_yourself("If it can be deleted"),
            // The keep tag is on something that the thing is part of, such as a rule's security group.
            (None, _) => ByHand { thing, inventory: self.inventory }.removal().when("If it can be deleted"),
        }
    }

    fn lift_protection(&self, thing: &Thing) -> NextStep {
        let id = thing.id.as_str();
        let command = match &thing.detail {
            Detail::Stack { id } => self
                .aws("cloudformation update-termination-protection", "stack-name", id)
                .switch("no-enable-termination-protection"),
            Detail::Balancer { .. } => self
                .aws("elbv2 modify-load-balancer-attributes", "load-balancer-arn", id)
                .flag("attributes", "Key=deletion_protection.enabled,Value=false"),
            Detail::Instance { .. } => {
                self.aws("ec2 modify-instance-attribute", "instance-id", id).switch("no-disable-api-termination")
            }
            _ => self.aws("eks update-cluster-config", "name", id).switch("no-deletion-protection"),
        };
        NextStep::new("If it can be deleted, turn the protection off", Some(command))
    }

    /// The advice for a resource that failed for a cause of its own. The report's last step has the command that
    /// deletes the stack without that resource.
    fn for_failed(&self, thing: &Thing) -> NextStep {
        let Detail::StackResource { kind, .. } = &thing.detail else {
            return self.delete_yourself("Once that is fixed");
        };
        match kind.as_str() {
            MANAGED_POLICY => NextStep::new(
                "Detach it from what still has it, and delete the stack again. To list those",
                Some(Command::new("aws iam list-entities-for-policy").flag("policy-arn", &thing.id)),
            ),
            "AWS::CertificateManager::Certificate" => NextStep::new(
                "Take it off what still uses it, and delete the stack again. To list those",
                Some(
                    self.aws("acm describe-certificate", "certificate-arn", &thing.id)
                        .flag("query", "Certificate.InUseBy"),
                ),
            ),
            _ => self.delete_yourself("Once that is fixed"),
        }
    }
}

#[cfg(test)]
mod tests;
