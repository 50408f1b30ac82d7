//! One attempt to delete one resource, as CloudFormation and Terraform both make it.

use chrono::TimeDelta;
use janitor_core::error::{CloudResult, ErrorKind};
use janitor_core::model::resource_type::*;
use janitor_core::model::{NodegroupId, VpcId};

use super::{Account, Caller};

/// Both try a held resource for about this long, but for Terraform and a VPC.
pub(super) const PATIENCE: TimeDelta = crate::minutes(15);

pub(super) enum Attempt {
    Done,
    /// Its service is working on it.
    Underway,
    /// Worth another attempt.
    Held(String),
    Failed(String),
}

impl Account {
    /// `kind` is CloudFormation's type name. A slow deletion is begun only by the first attempt.
    pub(super) fn attempt(&mut self, kind: &str, id: &str, is_first: bool, caller: Caller) -> Attempt {
        match kind {
            GROUP => answered(self.delete_group(id, caller)),
            SUBNET => answered(self.delete_subnet(id, caller)),
            VPC => answered(self.delete_vpc(id, caller)),
            GATEWAY => answered(self.delete_gateway(id)),
            ROLE => answered(self.delete_role(id)),
            ATTACHMENT => {
                let vpc = id.strip_prefix("IGW|");
                let gateway = self
                    .has
                    .gateways
                    .values()
                    .find(|it| vpc.is_some() && it.attached_to.as_deref() == vpc.map(VpcId::new));
                gateway.map(|it| it.id.clone()).map_or(Attempt::Done, |id| answered(self.detach_gateway(&id, caller)))
            }
            CLUSTER | CDK_CLUSTER if is_first => begun(self.delete_cluster(id, caller)),
            CLUSTER | CDK_CLUSTER => underway_if(self.has.clusters.get(id).is_some_and(|it| it.is_ending())),
            NODEGROUP if is_first => {
                NodegroupId::parse(id).map_or(Attempt::Done, |id| begun(self.delete_nodegroup(&id, caller)))
            }
            NODEGROUP => match self.has.nodegroups.get(id) {
                Some(it) if it.failed_to_delete() => Attempt::Failed(it.issues.join(", ")),
                nodegroup => underway_if(nodegroup.is_some()),
            },
            SCALING_GROUP => {
                self.has.others.remove(id);
                underway_if(self.shut_down_all(|it| it.tags.get("aws:autoscaling:groupName") == Some(id)))
            }
            PROFILE => {
                self.delete_profile(id);
                Attempt::Done
            }
            STACK => self.attempt_nested(id, is_first),
            "AWS::EC2::SecurityGroupIngress" | "AWS::EC2::SecurityGroupEgress" => answered(self.revoke_rule(id)),
            "AWS::EC2::VPCEndpoint" if is_first => begun(self.delete_endpoint(id)),
            "AWS::EC2::VPCEndpoint" => underway_if(self.exists(id)),
            "AWS::ElasticLoadBalancingV2::LoadBalancer" => answered(self.delete_balancer(id)),
            _ => {
                self.has.others.remove(id);
                self.has.components.remove(id);
                // A NAT gateway takes its interface with it.
                self.has.interfaces.retain(|_, it| !it.description.ends_with(id));
                Attempt::Done
            }
        }
    }
}

fn answered(answer: CloudResult<()>) -> Attempt {
    match answer {
        Err(error) if error.kind == ErrorKind::InUse => Attempt::Held(error.message),
        Err(error) if error.kind != ErrorKind::Gone => Attempt::Failed(error.message),
        _ => Attempt::Done,
    }
}

fn begun(answer: CloudResult<()>) -> Attempt {
    if answer.is_ok() { Attempt::Underway } else { answered(answer) }
}

fn underway_if(condition: bool) -> Attempt {
    if condition { Attempt::Underway } else { Attempt::Done }
}
