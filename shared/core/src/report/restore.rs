//! How to undo a removal.

use serde_json::json;

use super::{Report, Status};
use crate::model::SecurityGroupRule;
use crate::plan::{Action, Kind};
use crate::text::Command;

const IF_GONE: &str = ", if it has gone";

impl Action {
    /// The command that undoes this change, if there is one.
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

    /// What must exist for the restore command to work. The command names a group or a role, which the deletion is
    /// about to remove.
    pub(super) fn restore_needs(&self) -> Option<String> {
        match self {
            Self::RevokeRule(rule) => Some(format!(
                "security group {} must be made again first, and its new id given{IF_GONE}",
                rule.peer.as_ref()?
            )),
            Self::DetachPolicy { role, .. } | Self::LeaveProfile { role, .. } => {
                Some(format!("role {role} must be made again first{IF_GONE}"))
            }
            _ => None,
        }
    }
}

impl Report {
    /// Changes "if it has gone" to "since it has gone" where the job knows that the group or role was deleted, by the
    /// job itself or by its retry.
    pub(super) fn note_what_restoring_needs(&mut self, is_target_gone: bool) {
        let groups = self.items.iter().filter(|it| it.status == Status::Removed && it.kind == Kind::SecurityGroup);
        let gone: Vec<_> = groups.map(|group| group.id.clone()).collect();
        for needs in self.items.iter_mut().filter_map(|item| item.restore_needs.as_mut()) {
            if is_target_gone || gone.iter().any(|id| needs.contains(id)) {
                *needs = needs.replace(IF_GONE, ", since it has gone");
            }
        }
    }
}

fn authorize(rule: &SecurityGroupRule, region: &str) -> Command {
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
