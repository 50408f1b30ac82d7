//! Load balancers, and the parts that Kubernetes controllers make with them.

use janitor_core::model::*;

use super::{Network, New};
use crate::Account;

/// A controller ends each name with ten hexadecimal digits.
const HASH: &str = "5d41402abc";

/// What a controller made for one Service or Ingress.
#[derive(Clone, Debug)]
pub struct Ingress {
    pub balancer: String,
    pub group: String,
    /// Where targets are registered: the target group, or a classic balancer itself.
    pub targets: String,
}

impl Account {
    /// Internet-facing and untagged. `kind` is `classic`, `application` or `network`.
    pub fn balancer(&mut self, network: &Network, kind: &str, name: &str, groups: &[&str]) -> New<'_, Balancer> {
        let id = match kind {
            Balancer::CLASSIC => name.to_owned(),
            _ => {
                let resource = format!("loadbalancer/{}/{name}/{}", &kind[..3], self.new_hex());
                self.arn("elasticloadbalancing", &resource)
            }
        };
        let groups: Vec<String> = groups.iter().map(|&it| it.into()).collect();
        let balancer = Balancer {
            id: id.clone(),
            vpc: network.vpc.clone().into(),
            kind: kind.into(),
            groups,
            scheme: "internet-facing".into(),
            subnets: vec![network.subnet.clone()],
            created_at: Some(self.now()),
            address: format!("{name}.{}.elb.amazonaws.com", self.region),
            ..Balancer::default()
        };
        let mut interface = self.service_interface(network, &format!("ELB {}", balancer.path()));
        (interface.groups, interface.has_public_address) = (balancer.groups.clone(), true);
        New::add(&mut self.has.balancers, id, balancer)
    }

    /// Untagged and empty.
    pub fn target_group(&mut self, network: &Network, name: &str, balancers: &[&str]) -> New<'_, TargetGroup> {
        let resource = format!("targetgroup/{name}/{}", self.new_hex());
        let arn = self.arn("elasticloadbalancing", &resource);
        let balancers = balancers.iter().map(|&it| it.into()).collect();
        let group =
            TargetGroup { arn: arn.clone(), vpc: network.vpc.clone().into(), balancers, ..TargetGroup::default() };
        New::add(&mut self.has.target_groups, arn, group)
    }

    /// Adds an instance, an address or an ARN to a target group or a classic balancer.
    pub fn register(&mut self, targets: &str, target: &str, healthy: bool) {
        self.has.targets.entry(targets.into()).or_default().push(LbTarget { id: target.into(), healthy });
    }

    /// An application load balancer of the AWS Load Balancer Controller.
    pub fn ingress(&mut self, network: &Network, cluster: &str, name: &str) -> Ingress {
        let workload = format!("default/{name}");
        let tags = [("elbv2.k8s.aws/cluster", cluster), ("ingress.k8s.aws/stack", &workload)];
        self.tagged_ingress(network, "application", name, &tags)
    }

    /// A v2 balancer with its target group and its security group, which all carry `tags`.
    pub fn tagged_ingress(&mut self, network: &Network, kind: &str, name: &str, tags: &[(&str, &str)]) -> Ingress {
        let (name, tags) = (format!("k8s-{name}-{HASH}"), Tags::from_iter(tags.iter().copied()));
        let description = "[k8s] Managed SecurityGroup for LoadBalancer".to_owned();
        let group = self.group(network, &name).with(|it| (it.description, it.tags) = (description, tags.clone())).id();
        let balancer = self.balancer(network, kind, &name, &[&group]).with(|it| it.tags = tags.clone()).id();
        let targets = self.target_group(network, &name, &[&balancer]).with(|it| it.tags = tags).id();
        Ingress { balancer, group, targets }
    }

    /// The cloud provider's classic balancer for a Service.
    pub fn classic_service(&mut self, network: &Network, cluster: &str, name: &str) -> Ingress {
        let (balancer, workload) = (format!("a{}{}", self.new_hex(), &self.new_hex()[1..]), format!("default/{name}"));
        let description = format!("Security group for Kubernetes ELB {balancer} ({workload})");
        let group = self.group(network, &format!("k8s-elb-{balancer}")).owned_by(cluster);
        let group = group.with(|it| it.description = description).id();
        self.balancer(network, Balancer::CLASSIC, &balancer, &[&group])
            .owned_by(cluster)
            .tag("kubernetes.io/service-name", &workload);
        Ingress { targets: balancer.clone(), balancer, group }
    }
}
