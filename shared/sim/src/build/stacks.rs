//! CloudFormation stacks around resources that exist already, and the two that eksctl makes.

use janitor_core::model::resource_type::*;
use janitor_core::model::*;

use super::Network;
use crate::Account;
use crate::account::{Deployed, LAST_STAGE, Member, stage_of};

const CREATED: &str = "CREATE_COMPLETE";

/// A stack that can be given more resources.
pub struct NewStack<'a> {
    account: &'a mut Account,
    id: String,
}

#[derive(Clone, Debug)]
pub struct EksctlCluster {
    pub name: String,
    pub stack: String,
    pub network: Network,
    /// EKS's own, which is in no stack.
    pub eks_group: String,
    /// The stack's `ClusterSharedNodeSecurityGroup`.
    pub shared_group: String,
}

/// A self-managed nodegroup with one node.
#[derive(Clone, Debug)]
pub struct EksctlNodegroup {
    pub stack: String,
    pub group: String,
    pub role: String,
    pub node: String,
}

impl Account {
    pub fn stack(&mut self, name: &str) -> NewStack<'_> {
        let resource = format!("stack/{name}/{}", self.new_hex());
        let id = self.arn("cloudformation", &resource);
        let stack = Stack { id: id.clone().into(), name: name.into(), status: CREATED.into(), ..Stack::default() };
        self.has.stacks.insert(id.clone(), Deployed { stack, ..Deployed::default() });
        self.extend_stack(&id)
    }

    pub fn extend_stack(&mut self, id: &str) -> NewStack<'_> {
        NewStack { account: self, id: id.into() }
    }

    /// A cluster whose stack also has the VPC, as by default.
    pub fn eksctl_cluster(&mut self, name: &str) -> EksctlCluster {
        let network = self.network();
        let cluster = self.eksctl_cluster_in(&network, name);
        let gateway = self.gateway(&network);
        self.extend_stack(&cluster.stack)
            .with("InternetGateway", GATEWAY, &gateway)
            .with("VPCGatewayAttachment", ATTACHMENT, &format!("IGW|{}", network.vpc))
            .network(&network);
        cluster
    }

    /// A cluster in a VPC that is not its own.
    pub fn eksctl_cluster_in(&mut self, network: &Network, name: &str) -> EksctlCluster {
        let eks_group = self.cluster(network, name);
        let shared_group = self.group(network, &format!("eksctl-{name}-cluster-ClusterSharedNodeSecurityGroup")).id();
        let rule = self.rule(&eks_group, &shared_group).id();
        let stack = self
            .stack(&format!("eksctl-{name}-cluster"))
            .tag("alpha.eksctl.io/cluster-name", name)
            .with("ControlPlane", CLUSTER, name)
            .with("ClusterSharedNodeSecurityGroup", GROUP, &shared_group)
            .with("IngressNodeToDefaultClusterSG", "AWS::EC2::SecurityGroupIngress", &rule)
            .id();
        EksctlCluster { name: name.into(), stack, network: network.clone(), eks_group, shared_group }
    }

    /// As CDK's older construct makes one, in a stack called `<name>-cdk`: nothing on the cluster names that stack.
    pub fn cdk_cluster_in(&mut self, network: &Network, name: &str) -> EksctlCluster {
        let eks_group = self.cluster(network, name);
        let shared_group = self.group(network, &format!("{name}-cdk-ControlPlaneSecurityGroup")).id();
        let stack = self.stack(&format!("{name}-cdk")).with_service_role().with("Cluster9EE0221C", CDK_CLUSTER, name);
        let stack = stack.with("ControlPlaneSecurityGroup", GROUP, &shared_group).id();
        EksctlCluster { name: name.into(), stack, network: network.clone(), eks_group, shared_group }
    }

    /// A stack whose cluster of this name was deleted behind its back. Make it before the name's next bearer.
    pub fn drifted_stack(&mut self, name: &str, cluster: &str) -> String {
        let stack = self.stack(name).with_service_role().with("Cluster", CDK_CLUSTER, cluster).id();
        self.has.others.remove(cluster);
        stack
    }

    pub fn eksctl_nodegroup(&mut self, cluster: &EksctlCluster, name: &str) -> EksctlNodegroup {
        let stack_name = format!("eksctl-{}-nodegroup-{name}", cluster.name);
        let [group, role, profile, scaling_group] =
            ["SG", "NodeInstanceRole", "NodeInstanceProfile", "NodeGroup"].map(|it| format!("{stack_name}-{it}"));
        let group = self.group(&cluster.network, &group).owned_by(&cluster.name).id();
        self.role(&role);
        let profile_arn = self.profile(&role, &profile);
        let node = self.node(&cluster.network, &cluster.name, &[&group, &cluster.shared_group]);
        let node = node.tag("aws:autoscaling:groupName", &scaling_group).id();
        self.has.instance_profiles.insert(node.clone(), profile_arn);
        let stack = self
            .stack(&stack_name)
            .tag("alpha.eksctl.io/cluster-name", &cluster.name)
            .tag("alpha.eksctl.io/nodegroup-name", name)
            .with("SG", GROUP, &group)
            .with("NodeInstanceRole", ROLE, &role)
            .with("NodeInstanceProfile", PROFILE, &profile)
            .with("NodeGroup", SCALING_GROUP, &scaling_group)
            .id();
        EksctlNodegroup { stack, group, role, node }
    }
}

impl NewStack<'_> {
    pub fn id(self) -> String {
        self.id
    }

    pub fn tag(self, key: &str, value: &str) -> Self {
        self.account.tag(&self.id, key, value);
        self
    }

    /// Makes a resource the stack's, and tags it so. One of a type that the account does not model is made here.
    /// A custom resource, such as CDK's cluster, gets no tag, and nor does a namesake of another service's resource.
    pub fn with(mut self, logical_id: &str, kind: &str, id: &str) -> Self {
        if kind != ATTACHMENT && !self.account.exists(id) {
            self.account.has.others.insert(id.into(), Tags::default());
        }
        if kind == STACK {
            self.adopt(id);
        } else if kind.starts_with("AWS::EC2::")
            || kind.starts_with("AWS::EKS::")
            || kind.starts_with("AWS::ElasticLoad")
        {
            self.account.has.tag_if_taggable(id, "aws:cloudformation:stack-id", &self.id);
        }
        let resource = StackResource {
            logical_id: logical_id.into(),
            id: id.into(),
            kind: kind.into(),
            status: CREATED.into(),
            changed_at: Some(self.account.now()),
            ..StackResource::default()
        };
        self.account.deployed(&self.id).members.push(Member { resource, stage: stage_of(kind), ..Member::default() });
        self
    }

    /// Adds the subnet and its VPC.
    pub fn network(self, network: &Network) -> Self {
        self.with("Subnet0", SUBNET, &network.subnet).with("VPC", VPC, &network.vpc)
    }

    /// Gives the resource that was added last `DeletionPolicy: Retain`.
    pub fn retained(self) -> Self {
        self.declared(Declaration { retained: true, ..Declaration::default() })
    }

    /// Sets what the template says of the resource that was added last.
    pub fn declared(mut self, declaration: Declaration) -> Self {
        self.last().declaration = declaration;
        self
    }

    /// CloudFormation deletes it with a role of its own, as it does CDK's stacks.
    pub fn with_service_role(self) -> Self {
        let name = "cdk-cfn-exec-role";
        self.account.role(name).with(|it| it.trusts = vec!["cloudformation.amazonaws.com".into()]);
        let role = format!("arn:aws:iam::{}:role/{name}", crate::ACCOUNT_ID);
        self.account.deployed(&self.id).stack.service_role = Some(role);
        self
    }

    /// Makes the next `times` deletions of the resource that was added last fail for a reason of their own.
    pub fn failing(mut self, times: usize, reason: &str) -> Self {
        self.last().failures = vec![reason.into(); times];
        self
    }

    /// Makes the resource that was added last depend on all the others.
    pub fn deleted_first(mut self) -> Self {
        self.last().stage = 0;
        self
    }

    /// Makes the others, but for the VPC, depend on the resource that was added last.
    pub fn deleted_late(mut self) -> Self {
        self.last().stage = LAST_STAGE - 1;
        self
    }

    /// CloudFormation will not go on to what a failed resource depends on.
    pub fn stopping_at_failure(self) -> Self {
        self.account.deployed(&self.id).stops_at_failure = true;
        self
    }

    fn last(&mut self) -> &mut Member {
        self.account.deployed(&self.id).members.last_mut().expect("the stack has a resource")
    }

    fn adopt(&mut self, nested: &str) {
        let root = self.account.deployed(&self.id).stack.root.clone().unwrap_or(self.id.clone().into());
        let family = self.account.has.stacks.values_mut().map(|it| &mut it.stack);
        for stack in family.filter(|it| it.id == nested || it.root.as_deref() == Some(StackId::new(nested))) {
            stack.root = Some(root.clone());
        }
    }
}
