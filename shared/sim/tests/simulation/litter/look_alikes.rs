//! What stands in a teardown's way and must stay. Most of it differs from garbage in one detail.

use janitor_core::model::resource_type::GROUP;

use super::{Effect, Litter, Maker};
use crate::shields::Part;

impl<'a> Litter<'a> {
    pub(super) const LOOK_ALIKES: [Maker<'a>; 7] = [
        Self::resident,
        Self::claimed_leak,
        Self::claimed_ingress,
        Self::group_by_hand,
        Self::self_managed_cluster,
        Self::ingress_under_alias,
        Self::failure_of_its_own,
    ];

    fn resident(&mut self) -> Effect {
        let (group, network) = (self.any_group(), &self.site.network);
        let client = self.aws.group(network, "client").id();
        self.aws.rule(&client, group);
        if self.rng.bool() {
            self.aws.database(network).in_group(group);
        } else {
            self.aws.instance(network, &[group]);
        }
        Effect::Stops
    }

    fn claimed_leak(&mut self) -> Effect {
        let (group, site) = (self.any_group(), self.site);
        let leak = self.aws.leak(&site.network).of_cluster(&site.cluster.name).in_group(group);
        match self.rng.u8(..5) {
            0 => leak.tag("eks-janitor/keep", ""),
            1 => leak.owned_by("partner"),
            2 => leak.tag(&format!("kubernetes.io/cluster/{}", site.cluster.name), "shared"),
            3 => leak.with(|it| it.account = Some("444455556666".into())),
            _ => leak.with(|it| (it.description, it.requester_managed) = ("licence server".into(), true)),
        };
        Effect::Stops
    }

    fn claimed_ingress(&mut self) -> Effect {
        let site = self.site;
        let ingress = self.aws.ingress(&site.network, &site.cluster.name, "adopted");
        match self.rng.u8(..6) {
            0 => self.aws.protect(&ingress.balancer),
            1 => self.aws.keep(&ingress.balancer),
            2 => drop(self.aws.stack("edge").with(
                "Edge",
                "AWS::ElasticLoadBalancingV2::LoadBalancer",
                &ingress.balancer,
            )),
            3 => self.aws.register(&ingress.targets, "192.168.4.4", self.rng.bool()),
            4 => drop(self.aws.has.target_groups.remove(&ingress.targets)),
            _ => {
                let outsider = self.aws.instance(&site.network, &[]).id();
                self.aws.register(&ingress.targets, &outsider, self.rng.bool());
            }
        }
        // No ENI is detached from the cluster's nodes while one of its balancers serves.
        let serves = self.aws.has.targets.get(&ingress.targets).is_some_and(|it| it.iter().any(|it| it.healthy));
        if serves { Effect::Stops } else { Effect::HoldsVpc }
    }

    fn group_by_hand(&mut self) -> Effect {
        self.aws.group(&self.site.network, "by-hand").owned_by(&self.site.cluster.name);
        Effect::HoldsVpc
    }

    /// It has the tags of an EKS cluster's things, and EKS has never heard of it.
    fn self_managed_cluster(&mut self) -> Effect {
        let name = format!("{}-kops", self.site.cluster.name);
        let node = self.aws.node(&self.site.network, &name, &[]).id();
        if self.rng.u8(..4) == 0 {
            self.aws.cni_interface(&self.site.network, &node).of_cluster(&name);
        }
        self.any_ingress(&name);
        Effect::HoldsVpc
    }

    /// The cluster's controller is configured with another name. Nothing ties these to the cluster or its vetoes.
    fn ingress_under_alias(&mut self) -> Effect {
        let ingress = self.any_ingress(&format!("{}-alias", self.site.cluster.name));
        for id in [ingress.balancer, ingress.targets, ingress.group] {
            self.allow_as(&id, vec![Part::Network], |aws, site| site.cluster.is_over(aws));
        }
        Effect::HoldsVpc
    }

    fn failure_of_its_own(&mut self) -> Effect {
        let Some(stack) = self.site.cluster_stack() else { return Effect::None };
        let haunted = self.aws.group(&self.site.network, "haunted").id();
        let members = self.aws.extend_stack(stack).with("Haunted", GROUP, &haunted);
        match self.rng.u8(..3) {
            0 => {
                members.failing(10, "resource has a dependent object");
                return Effect::Stops;
            }
            1 => members.failing(1, "User: deployer is not authorized to perform: ec2:DeleteSecurityGroup"),
            _ => members.with("Logs", "AWS::S3::Bucket", &format!("logs-{haunted}")).failing(1, "It is not empty"),
        };
        self.truth.restrict(stack, |_| false);
        Effect::Stops
    }
}
