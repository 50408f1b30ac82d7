//! Judges load balancers and their target groups as blockers.

use super::{Blocker, Walk};
use crate::model::{Balancer, TargetGroup, VpcId};
use crate::plan::objection::{Judged, all, stop_if};
use crate::plan::reasons::KeepReason;
use crate::plan::thing::Thing;

impl<'a> Walk<'a> {
    pub(super) fn balancer(&self, balancer: &'a Balancer) -> Option<Blocker> {
        (!self.scope.stack_will_delete(&balancer.id))
            .then(|| self.judge(Thing::balancer(balancer), self.rules.idle_balancer(balancer)))
    }

    pub(super) fn target_group(&self, group: &'a TargetGroup) -> Option<Blocker> {
        let blocker = || self.judge(Thing::target_group(group), self.rules.idle_target_group(group));
        let its_balancers_go = || match group.balancers.is_empty() {
            true => Ok(()),
            false => self.balancers_go(&group.vpc, |it| group.balancers.contains(&it.id)),
        };
        (!self.scope.stack_will_delete(&group.arn)).then(|| blocker().unless(its_balancers_go))
    }

    /// Passes if the janitor will remove every load balancer of the VPC that `is_meant` selects.
    pub(super) fn balancers_go(&self, vpc: &VpcId, is_meant: impl Fn(&Balancer) -> bool) -> Judged {
        all(self.inventory.balancers_in(vpc)?.filter(|it| is_meant(it)).map(|balancer| {
            let stays = self.balancer(balancer).is_none_or(|blocker| blocker.is_kept());
            stop_if(stays, KeepReason::UsedBy(balancer.path().into()))
        }))
    }
}
