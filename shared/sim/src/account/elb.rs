//! Elastic Load Balancing's changes. A balancer's parts let go of it only some time after it is deleted.

use janitor_core::error::CloudResult;

use super::{Account, Api};
use crate::seconds;

impl Account {
    /// Of either generation. Both answer that an absent balancer was deleted.
    pub fn delete_balancer(&mut self, id: &str) -> CloudResult<()> {
        let api = Api("elasticloadbalancing:DeleteLoadBalancer");
        api.refuse_if(self.has.protected.contains(id), "OperationNotPermitted", "deletion protection is enabled")?;
        let is_target = self.has.targets.values().flatten().any(|it| it.id == id);
        api.in_use_if(is_target, "ResourceInUse", "it is registered as a target")?;
        let Some(balancer) = self.has.balancers.remove(id) else { return Ok(()) };
        self.has.targets.remove(id);
        let path = balancer.path().to_owned();
        self.after(seconds(8), move |account| {
            for group in account.has.target_groups.values_mut() {
                group.balancers.retain(|it| *it != balancer.id);
            }
        });
        self.after(seconds(95), move |account| {
            account.has.interfaces.retain(|_, it| it.description.strip_prefix("ELB ") != Some(&path));
            account.note("ELB", format!("releases the interfaces of {path}"));
        });
        Ok(())
    }

    pub fn delete_target_group(&mut self, arn: &str) -> CloudResult<()> {
        let api = Api("elasticloadbalancing:DeleteTargetGroup");
        let group = api.found(self.has.target_groups.get(arn), "TargetGroupNotFound")?;
        api.in_use_if(!group.balancers.is_empty(), "ResourceInUse", "it is in use by a listener or a rule")?;
        self.has.target_groups.remove(arn);
        self.has.targets.remove(arn);
        Ok(())
    }
}
