//! What a person can do about a refusal, and how to undo a removal.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Action, Kind, Refusal, Thing};
use crate::model::{KEEP_TAG, Rule, name_of};
use crate::target::Target;
use crate::text::Command;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextStep {
    pub advice: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl NextStep {
    pub fn new(advice: impl Into<String>, command: Option<Command>) -> Self {
        Self { advice: advice.into(), command: command.map(|command| command.to_string()) }
    }

    pub(crate) fn while_waiting(thing: &Thing, region: &str) -> Self {
        Self::new("If it does not go by itself, see what uses it", thing.show_command(region))
    }
}

impl Refusal {
    pub fn next_step(&self, thing: &Thing, target: &Target, region: &str) -> NextStep {
        let step = |advice: &str, command: Option<Command>| NextStep::new(advice, command);
        let aws = |words: &str, flag: &str, id: &str| Some(Command::aws(words, region).flag(flag, id));
        // Said outright, so that nobody takes a command that only reads for the remedy.
        let see = |advice: &str, command: Option<Command>| match command {
            Some(_) => step(&format!("{advice}. To see it"), command),
            None => step(advice, None),
        };
        let show = |advice: &str| see(advice, thing.show_command(region));
        let run = |advice: &str, words: &str, flag: &str, id: &str| step(advice, aws(words, flag, id));
        let failures = |advice: &str| match thing.kind {
            Kind::Stack => {
                let advice = format!("{advice}. To read the failures");
                run(&advice, "cloudformation describe-stack-events", "stack-name", &thing.id)
            }
            _ => show(advice),
        };
        let delete_stack = |advice: &str| match target {
            Target::Stack { id } => run(advice, "cloudformation delete-stack", "stack-name", id),
            _ => show(advice),
        };
        match self {
            Self::KeepTag => show(&format!("If it may go, remove the tag {KEEP_TAG}")),
            Self::VpcKeepTag(vpc) => {
                see("If its leftovers may go, remove the tag from the VPC", aws("ec2 describe-vpcs", "vpc-ids", vpc))
            }
            Self::Protected => show("Somebody meant it to stay. If it may go, turn the protection off"),
            Self::OutsidePattern { parameter, .. } => show(&format!("Clear it by hand, or widen {parameter}")),
            Self::NotAuthorised { .. } => failures("If it should go, somebody with the rights must delete it"),
            Self::Vetoed(by) => step(&format!("Lift the veto on {by}, or remove it by hand"), None),
            Self::NotRead => step("Save the inventory again with this version and these flags", None),
            Self::Unreadable { action, .. } => {
                step(&format!("Allow {action}, in IAM and in any organisation policy"), None)
            }
            Self::CallRefused { .. } => show("Find out why, and remove it by hand if it may go"),
            Self::UnknownId => delete_stack("Clear it by hand, then delete the stack again"),
            Self::Shared(_) => show("Remove it by hand once none of those clusters needs it"),
            Self::NoCluster | Self::NotFromKubernetes | Self::NeverRemoved | Self::VpcNotDoomed => {
                show("Remove it by hand if nobody needs it")
            }
            Self::ClusterAlive(name) => see(
                "It stays while that cluster uses it. Ask the cluster's owner",
                aws("eks describe-cluster", "name", name),
            ),
            Self::ClusterUnproven(name) => {
                match target.fix_command(region).map(|fix| fix.flag("cluster-is-gone", name)) {
                    Some(fix) => step("If you know that this cluster is gone, say so", Some(fix)),
                    None => show("If you know that this cluster is gone, remove it by hand"),
                }
            }
            Self::StackOwned(stack) => {
                see("Remove it through that stack", aws("cloudformation describe-stacks", "stack-name", name_of(stack)))
            }
            Self::OtherAccount(_) => show("Ask that account's owner to remove it"),
            Self::ServiceOwned(_) => show("Delete or move its owner, and the interface goes too"),
            Self::ServesPod => show("Delete the pod or its SecurityGroupPolicy, and the interface goes too"),
            Self::Unowned => {
                run("If nobody needs it, delete it", "ec2 delete-network-interface", "network-interface-id", &thing.id)
            }
            Self::InstanceAlive => show("Move or terminate it, if nobody needs it"),
            Self::OrphanNode(_) => {
                run("If its work may end, terminate it", "ec2 terminate-instances", "instance-ids", &thing.id)
            }
            Self::HealthyTarget(_) | Self::LiveTarget(_) | Self::NoTargetGroup | Self::ForeignTargetGroup(_) => {
                show("Move its traffic elsewhere, then delete it by hand")
            }
            Self::HeldBy(id) | Self::VpcInUse(id) => step(&format!("Deal with {id} first"), None),
            Self::GroupNotDoomed => show("Revoke it by hand if the group should go"),
            Self::RoleServesOthers(_) => show("Once nothing uses the role, take its policies and profiles off by hand"),
            Self::UsesRole(_) => show("Give it another role, or terminate it"),
            Self::NodegroupAlive(_) => show("Delete it, if its pods may go"),
            Self::RetryNotReady => step("Deal with the other things first", None),
            Self::FailedOtherwise(_) => delete_stack("Deal with that by hand, then delete the stack again"),
            Self::MayHoldData | Self::LiveWithoutBlocker(_) => {
                delete_stack("If it may go, delete the stack again yourself")
            }
            Self::Recreated => show("Delete the stack by hand, and retain this resource"),
            Self::RetriesSpent { .. } => failures("Something keeps coming back, or cannot be seen"),
        }
    }
}

impl Action {
    /// The command that puts back what this took away, where there is one.
    pub fn restore_command(&self, region: &str) -> Option<Command> {
        match self {
            Self::RevokeRule(rule) => Some(authorize(rule, region)),
            Self::DetachPolicy { role, policy_arn } => {
                Some(Command::new("aws iam attach-role-policy").flag("role-name", role).flag("policy-arn", policy_arn))
            }
            Self::LeaveProfile { role, profile } => Some(
                Command::new("aws iam add-role-to-instance-profile")
                    .flag("instance-profile-name", profile)
                    .flag("role-name", role),
            ),
            _ => None,
        }
    }
}

fn authorize(rule: &Rule, region: &str) -> Command {
    let mut permission = json!({"IpProtocol": rule.protocol, "UserIdGroupPairs": [{"GroupId": rule.peer}]});
    if let Some((from, to)) = rule.ports {
        (permission["FromPort"], permission["ToPort"]) = (from.into(), to.into());
    }
    if let Some(description) = &rule.description {
        permission["UserIdGroupPairs"][0]["Description"] = description.as_str().into();
    }
    let words =
        if rule.egress { "ec2 authorize-security-group-egress" } else { "ec2 authorize-security-group-ingress" };
    Command::aws(words, region).flag("group-id", &rule.group).flag("ip-permissions", &json!([permission]).to_string())
}
