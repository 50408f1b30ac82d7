//! Judges load balancers and their target groups as blockers.

use super::{Blocker, Walk};
use crate::model::{Balancer, TargetGroup};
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
        let its_balancers_go = || self.balancers_go(self.inventory.balancers_in_front_of(group)?);
        (!self.scope.stack_will_delete(&group.arn)).then(|| blocker().unless(its_balancers_go))
    }

    /// Passes if the janitor will remove all these load balancers.
    pub(super) fn balancers_go(&self, balancers: Vec<&'a Balancer>) -> Judged {
        all(balancers.into_iter().map(|balancer| {
            let stays = self.balancer(balancer).is_none_or(|blocker| blocker.is_kept());
            stop_if(stays, KeepReason::UsedBy(balancer.path().into()))
        }))
    }
}
