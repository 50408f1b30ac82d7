//! Load balancers and their target groups as blockers. Each shares the fate of what it forwards to, and of its parts.

use super::{Blocker, Walk};
use crate::inventory::Known;
use crate::model::{Balancer, TargetGroup};
use crate::plan::objection::{Judged, all, stop_if};
use crate::plan::reasons::{KeepReason, WaitReason};
use crate::plan::thing::Thing;

impl<'a> Walk<'a> {
    pub(super) fn balancer(&self, balancer: &'a Balancer) -> Option<Blocker> {
        let its_fronts_go = || {
            all(self.fronts_of(&balancer.id, &balancer.vpc)?.into_iter().map(|group| {
                stop_if(self.target_group(group).is_none_or(|it| it.is_kept()), KeepReason::UsedBy(group.arn.clone()))?;
                // ELB would refuse, and that refusal is final.
                Err(WaitReason::AfterFront(group.arn.clone()).into())
            }))
        };
        let what_it_fronts_goes =
            || all(self.rules.target_groups_of(balancer)?.into_iter().map(|it| self.balancers_behind_go(it)));
        Some(self.balancer_alone(balancer)?.unless(what_it_fronts_goes).unless(its_fronts_go))
    }

    fn balancer_alone(&self, balancer: &'a Balancer) -> Option<Blocker> {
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

    pub(super) fn balancers_go(&self, vpc: &str, is_meant: impl Fn(&Balancer) -> bool) -> Judged {
        all(self.inventory.balancers_in(vpc)?.filter(|it| is_meant(it)).map(|it| goes(it, self.balancer(it))))
    }

    fn balancers_behind_go(&self, group: &TargetGroup) -> Judged {
        if !group.fronts_balancer {
            return Ok(());
        }
        let targets = self.inventory.balancing.targets.get(&group.arn)?;
        let behind =
            self.inventory.balancers_in(&group.vpc)?.filter(|it| targets.iter().any(|target| target.id == it.id));
        all(behind.map(|it| goes(it, self.balancer_alone(it))))
    }

    /// The target groups through which network balancers forward to this application balancer.
    pub(super) fn fronts_of(&self, id: &str, vpc: &str) -> Known<Vec<&'a TargetGroup>> {
        if !id.contains(":loadbalancer/app/") {
            return Ok(Vec::new());
        }
        let groups = self.inventory.target_groups_in(vpc)?.iter().filter(|it| it.fronts_balancer);
        let with_targets: Vec<_> = groups.map(|it| Ok((it, self.inventory.balancing.targets.get(&it.arn)?))).collect();
        let with_targets = with_targets.into_iter().collect::<Known<Vec<_>>>()?.into_iter();
        Ok(with_targets.filter(|(_, targets)| targets.iter().any(|it| it.id == id)).map(|(group, _)| group).collect())
    }
}

fn goes(balancer: &Balancer, blocker: Option<Blocker>) -> Judged {
    stop_if(blocker.is_none_or(|it| it.is_kept()), KeepReason::UsedBy(balancer.path().into()))
}
