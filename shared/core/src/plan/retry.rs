//! Whether a failed deletion may be asked for again.

use super::findings::Findings;
use super::rules::{Holder, Judge};
use super::scope::tree::Tree;
use super::scope::{Scope, Subject, attached_vpc};
use super::verdict::{Hold, Judged, all, stop_if};
use super::{Pending, Phase, Refusal, Thing};
use crate::Time;
use crate::job::Memory;
use crate::model::resource_type::*;
use crate::model::*;
use crate::text::shorten;

pub const MOST_RETRIES: u32 = 3;

/// What eksctl's stacks contain, none of which holds data. The template grants the deletion of these and no others.
pub const RETRIABLE_TYPES: [&str; 27] = [
    VPC,
    SUBNET,
    GROUP,
    GATEWAY,
    ATTACHMENT,
    CLUSTER,
    NODEGROUP,
    SCALING_GROUP,
    ROLE,
    PROFILE,
    STACK,
    "AWS::EC2::SecurityGroupIngress",
    "AWS::EC2::SecurityGroupEgress",
    "AWS::EC2::RouteTable",
    "AWS::EC2::Route",
    "AWS::EC2::SubnetRouteTableAssociation",
    "AWS::EC2::NatGateway",
    ADDRESS,
    "AWS::EC2::VPCEndpoint",
    "AWS::EC2::VPCCidrBlock",
    "AWS::EC2::SubnetCidrBlock",
    "AWS::EC2::EgressOnlyInternetGateway",
    "AWS::EC2::TransitGatewayAttachment",
    "AWS::EC2::LaunchTemplate",
    "AWS::EC2::PlacementGroup",
    "AWS::EKS::AccessEntry",
    "AWS::IAM::Policy",
];

/// Permission to ask again for a deletion. Only the planner can give it.
#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    subject: RetrySubject,
    thing: Thing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RetrySubject {
    /// By id.
    Stack(String),
    Nodegroup(NodegroupId),
}

impl Retry {
    pub fn subject(&self) -> &RetrySubject {
        &self.subject
    }

    pub fn thing(&self) -> &Thing {
        &self.thing
    }
}

impl Findings<'_> {
    /// Adds whatever prevents a retry to the findings. The retry stands only if there are none at all.
    pub fn decide_retry(&mut self) -> Option<Retry> {
        let scope = self.judge.scope;
        let retry = match (&scope.tree, scope.failed_nodegroup) {
            (Some(tree), _) if scope.phase != Phase::Running => {
                self.check_stack(tree);
                Some(Retry {
                    subject: RetrySubject::Stack(tree.root().id.clone()),
                    thing: Thing::stack(&tree.root().name),
                })
            }
            (None, Some(nodegroup)) => {
                let thing = Thing::nodegroup(&nodegroup.id);
                if let Err(hold) = self.judge.nodegroup_is_not_kept(nodegroup) {
                    self.add_obstacle(thing.clone(), hold);
                }
                Some(Retry { subject: RetrySubject::Nodegroup(nodegroup.id.clone()), thing })
            }
            _ => None,
        };
        if let Some(Retry { thing, .. }) = &retry {
            let times = self.memory.retries;
            let spent = stop_if(times >= MOST_RETRIES, Refusal::RetriesSpent { times, last: last_failure(scope) });
            // With other findings there is no retry anyway, and a full list of refusals would answer for it too.
            let refused = if self.is_empty() { self.judge.not_refused_before(&thing.id) } else { Ok(()) };
            match (self.judge.veto(), all([spent, refused])) {
                (Ok(Some((by, refusal))), _) => self.add_obstacle(by, refusal),
                (Err(unknown), _) => self.add_obstacle(thing.clone(), unknown),
                (Ok(None), Err(hold)) => self.add_obstacle(thing.clone(), hold),
                (Ok(None), Ok(())) => {}
            }
        }
        self.walk_roles(retry.is_some());
        retry
    }

    fn check_stack(&mut self, tree: &Tree<'_>) {
        for resource in tree.resources().filter(|it| it.remains()) {
            if resource.has_failed() && !resource.is_understood() {
                self.add_obstacle(Thing::stack_resource(resource), Refusal::FailedOtherwise(gist(&resource.reason)));
            } else if !RETRIABLE_TYPES.contains(&resource.kind.as_str()) {
                self.add_obstacle(Thing::stack_resource(resource), Refusal::MayHoldData);
            }
        }
        // The rest costs calls, and can change nothing while something else is in the way.
        let is_plan_for_person = self.judge.brief.thorough && !self.has_keeps();
        if (self.is_empty() || is_plan_for_person) && self.judge.scope.veto.is_none() {
            // A role's blockers are found later, but what this very look sees of them counts.
            let mut memory = self.memory.clone();
            let roles = tree.remaining(ROLE).filter(|it| it.has_failed());
            memory.blocked.extend(
                roles
                    .filter(|it| self.judge.holders_of_role(it).is_ok_and(|it| !it.is_empty()))
                    .map(|it| it.id.clone()),
            );
            for resource in tree.resources().filter(|it| it.remains()) {
                if let Err(hold) = self.judge.may_be_deleted(tree, resource, &memory) {
                    self.add_obstacle(Thing::stack_resource(resource), hold);
                }
            }
        }
    }

    /// Row 7's last condition: a role is stripped only when the retry can follow at once.
    fn walk_roles(&mut self, has_failed: bool) {
        let mut removals = Vec::new();
        for root in &self.judge.scope.roots {
            let Subject::Role(resource) = root.subject else { continue };
            let outcome = self.judge.holders_of_role(resource).map(|holders| {
                let (ready, held): (Vec<_>, Vec<_>) = holders.into_iter().partition(|holder| holder.judged.is_ok());
                self.add_all(root, held);
                removals.push((root, ready));
            });
            self.unless_unseen(root, outcome);
        }
        let hold: Option<Hold> = match (self.has_keeps(), has_failed && self.is_empty()) {
            (true, _) => Some(Refusal::RetryNotReady.into()),
            (false, false) => Some(Pending::AfterTheRest.into()),
            (false, true) => None,
        };
        for (root, holders) in removals {
            self.add_all(
                root,
                holders.into_iter().map(|it| Holder { judged: hold.clone().map_or(it.judged, Err), thing: it.thing }),
            );
        }
    }
}

impl Judge<'_> {
    /// Whether a retry may reach this remaining resource.
    fn may_be_deleted(&self, tree: &Tree<'_>, resource: &StackResource, memory: &Memory) -> Judged<()> {
        let (id, inventory) = (resource.id.as_str(), self.inventory);
        let (subjects, owners) = (&inventory.subjects, &inventory.owners);
        match resource.kind.as_str() {
            _ if id.is_empty() => Ok(()),
            GROUP if is_id("sg", id) => {
                subjects.groups.find(id)?.map_or(Ok(()), |it| self.is_not_kept(&it.tags, Some(&it.vpc)))
            }
            GROUP => Err(Refusal::UnknownId.into()),
            SUBNET => subjects.subnets.find(id)?.map_or(Ok(()), |it| self.is_not_kept(&it.tags, Some(&it.vpc))),
            GATEWAY => {
                subjects.gateways.find(id)?.map_or(Ok(()), |it| self.is_not_kept(&it.tags, it.attached_to.as_deref()))
            }
            VPC => owners.vpcs.find(id)?.map_or(Ok(()), |it| self.is_not_kept(&it.tags, None)),
            ATTACHMENT => attached_vpc(tree, id).map_or(Ok(()), |vpc| self.vpc_allows(vpc)),
            ROLE => self.is_not_kept(owners.role_tags.get(id)?, None),
            PROFILE => self.is_not_kept(owners.profile_tags.get(id)?, None),
            SCALING_GROUP => self.is_not_kept(owners.scaling_group_tags.get(id)?, None),
            CLUSTER => {
                stop_if(!is_cluster_name(id), Refusal::UnknownId)?;
                let Some(cluster) = inventory.cluster(id)? else { return Ok(()) };
                self.is_not_kept(&cluster.tags, cluster.vpc.as_deref())?;
                stop_if(cluster.protected, Refusal::Protected)?;
                was_held_up(tree, resource, &cluster.status, cluster.created_at, memory)
            }
            NODEGROUP => {
                let Some(nodegroup) = subjects.nodegroup.get(&NodegroupId::parse(id).ok_or(Refusal::UnknownId)?)?
                else {
                    return Ok(());
                };
                self.nodegroup_is_not_kept(nodegroup)?;
                was_held_up(tree, resource, &nodegroup.status, nodegroup.created_at, memory)
            }
            // Its physical id is the address, which newer stacks follow with `|` and the allocation id.
            ADDRESS => stop_if(owners.ec2_kept.find(id.rsplit('|').next().unwrap_or(id))?.is_some(), Refusal::KeepTag),
            _ if id.rsplit_once('-').is_some_and(|(prefix, _)| is_id(prefix, id)) => {
                stop_if(owners.ec2_kept.find(id)?.is_some(), Refusal::KeepTag)
            }
            _ => Ok(()),
        }
    }

    fn is_not_kept(&self, tags: &Tags, vpc: Option<&str>) -> Judged<()> {
        stop_if(tags.say_keep(), Refusal::KeepTag)?;
        vpc.map_or(Ok(()), |vpc| self.vpc_allows(vpc))
    }

    fn nodegroup_is_not_kept(&self, nodegroup: &Nodegroup) -> Judged<()> {
        self.is_not_kept(
            &nodegroup.tags,
            self.inventory.cluster(&nodegroup.id.cluster)?.and_then(|it| it.vpc.as_deref()),
        )
    }
}

/// A cluster or nodegroup that still works is deleted by a retry only if the janitor saw what held it up. Otherwise
/// the failure may have been somebody's way of saying no.
fn was_held_up(
    tree: &Tree<'_>,
    resource: &StackResource,
    status: &str,
    created_at: Option<Time>,
    memory: &Memory,
) -> Judged<()> {
    let began = tree.root().deletion_began.or(resource.changed_at);
    stop_if(created_at.zip(began).is_some_and(|(created, began)| created > began), Refusal::Recreated)?;
    if matches!(status, "DELETING" | "DELETE_FAILED") {
        return Ok(());
    }
    let mut seen = tree.resources().filter(|it| it.has_failed() && memory.blocked.contains(&it.id));
    let its_nodegroup = |it: &StackResource| {
        it.kind == NODEGROUP && NodegroupId::parse(&it.id).is_some_and(|id| id.cluster == resource.id)
    };
    let explained = seen
        .any(|it| !resource.has_failed() || (it.id == resource.id && it.kind == resource.kind) || its_nodegroup(it));
    stop_if(!explained, Refusal::LiveWithoutBlocker(status.into()))
}

fn last_failure(scope: &Scope<'_>) -> Option<String> {
    let mut resources = scope.tree.iter().flat_map(Tree::resources);
    let failed = resources.find(|it| it.has_failed() && it.kind != STACK);
    let of_stack = failed.map(|it| format!("{}: {}", it.logical_id, gist(&it.reason)));
    of_stack.or_else(|| scope.failed_nodegroup?.issues.first().map(|issue| gist(issue)))
}

/// A failure's message without CloudFormation's wrapping and request ids, which differ on every attempt.
fn gist(reason: &str) -> String {
    let message = reason.strip_prefix("Resource handler returned message: \"").unwrap_or(reason);
    let end = [" (Service:", " (Status Code:", "\" (RequestToken:"].iter().filter_map(|mark| message.find(mark)).min();
    shorten(message[..end.unwrap_or(message.len())].trim(), 200)
}
