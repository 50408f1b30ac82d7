//! Every question of the gate. Each scene is built with its veto and without, and met by every kind of job.

mod history;
mod removals;
mod retries;
mod roles;
mod signs_of_life;
mod without_stack;

use janitor_core::model::DELETE_FAILED;
use janitor_core::model::resource_type::GROUP;
use janitor_core::settings::Settings;
use janitor_core::target::Target;
use janitor_sim::build::Network;
use janitor_sim::{Account, Caller, Deployment, Fault, World, seconds};
use serde_json::json;

use crate::support::*;

const FORBIDDEN: &str = "User: deployer is not authorized to perform: ec2:DeleteLaunchTemplate";
/// The veto comes with the thing itself, so no read of its own can be denied.
const NO_READ: &str = "";
const STACKS: &str = "cloudformation:DescribeStacks";
const OWNING_STACK: &str = "cloudformation:DescribeStackResources";
const EKS: &str = "eks:DescribeCluster";
const NODEGROUPS: &str = "eks:DescribeNodegroup";
const VPCS: &str = "ec2:DescribeVpcs";

/// A VPC in which the cluster `shop` has died, and a standing stack `app` has a group.
struct Scene {
    aws: Account,
    net: Network,
    group: String,
    stack: String,
    settings: Settings,
    /// Off in the near miss.
    has_veto: bool,
}

impl Scene {
    fn new(has_veto: bool) -> Self {
        let (mut aws, net, group, stack) = group_stack();
        aws.eks_group(&net, "shop");
        let settings = Settings { terminate_orphan_nodes: true, ..Settings::default() };
        Self { aws, net, group, stack, settings, has_veto }
    }

    fn veto(&mut self, impose: impl FnOnce(&mut Self)) {
        if self.has_veto {
            impose(self);
        }
    }

    fn keep(&mut self, id: &str) {
        self.veto(|s| s.aws.keep(id));
    }

    fn protect(&mut self, id: &str) {
        self.veto(|s| s.aws.protect(id));
    }

    /// Leaves `prod` out of `ClusterNamePattern`.
    fn leave_out_prod(&mut self) {
        self.veto(|s| s.settings.cluster_name_pattern = "ci-*, shop,neighbour".into());
    }

    fn leak(&mut self) -> String {
        self.aws.leak(&self.net).in_group(&self.group).id()
    }

    fn leak_in(&mut self, group: &str) -> String {
        self.aws.leak(&self.net).in_group(group).id()
    }

    fn new_group(&mut self) -> String {
        self.aws.group(&self.net, "theirs").id()
    }

    /// A standing stack with one resource.
    fn stack_with(&mut self, kind: &str, id: &str) -> String {
        self.aws.stack("theirs").with("It", kind, id).id()
    }

    /// A stack with one resource, whose deletion failed before the janitor was deployed.
    fn failed_stack_with(&mut self, kind: &str, id: &str) -> String {
        let stack = self.stack_with(kind, id);
        self.aws.set_stack_status(&stack, DELETE_FAILED, "");
        self.aws.events.clear();
        stack
    }

    /// A group whose holders are shielded, though nothing shields the rest of the VPC.
    fn shielding_group(&mut self) -> String {
        let group = self.new_group();
        let stack = self.failed_stack_with(GROUP, &group);
        self.keep(&stack);
        group
    }

    /// Lets AWS finish what it is doing, with no janitor to hear of it.
    fn unheard(&mut self) {
        self.aws.wait_while(|_| true);
        self.aws.events.clear();
    }
}

/// What sets a job going.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    GroupsStack,
    NetworksStack,
    Neighbour,
    RefusedSubnet,
    RefusedVpc,
    RequestForGroup,
    RequestForVpc,
    RequestForCluster,
    CommandForVpc,
    CommandForCluster,
    FailedStack,
    Patrol,
    RequestForStack,
    CommandForStack,
}

use Way::*;

const TO_A_THING: &[Way] = &[
    GroupsStack,
    NetworksStack,
    Neighbour,
    RefusedSubnet,
    RefusedVpc,
    RequestForGroup,
    RequestForVpc,
    RequestForCluster,
    CommandForVpc,
    CommandForCluster,
];
/// The ways that come to an ENI in the scene's subnet that has none of the stack's groups.
const TO_A_SUBNETS_BLOCKER: &[Way] =
    &[NetworksStack, RefusedSubnet, RefusedVpc, RequestForVpc, RequestForCluster, CommandForVpc, CommandForCluster];
/// The same for a leak of no cluster, which a neighbour's job clears too.
const TO_A_LEAK: &[Way] = &[
    NetworksStack,
    Neighbour,
    RefusedSubnet,
    RefusedVpc,
    RequestForVpc,
    RequestForCluster,
    CommandForVpc,
    CommandForCluster,
];
const TO_A_VPCS_BLOCKER: &[Way] =
    &[NetworksStack, RefusedVpc, RequestForVpc, RequestForCluster, CommandForVpc, CommandForCluster];
const THAT_DOOM_THE_VPC: &[Way] = &[NetworksStack, CommandForVpc, CommandForCluster];
const THAT_DOOM_SOMETHING: &[Way] = &[GroupsStack, NetworksStack, CommandForVpc, CommandForCluster];
const TO_A_FAILED_STACK: &[Way] = &[FailedStack, Patrol, RequestForStack, CommandForStack];

impl Way {
    /// The janitor first hears whatever the scene has left on the bus.
    fn meet(self, scene: Scene, denied: &str) -> Deployment {
        let Scene { aws, net, group, stack, settings, .. } = scene;
        let world = World::new(aws);
        world.add_region(region_elsewhere());
        let mut janitor = Deployment::with(world, settings.clone());
        janitor.services().checks_records.set(false);
        if denied != NO_READ {
            janitor.world().fail(denied, Fault::Denied);
        }
        janitor.settle();
        let mut command = None;
        let mut aws = janitor.account();
        match self {
            GroupsStack => aws.delete_stack(&stack).unwrap(),
            NetworksStack => {
                let has_stack =
                    aws.has.vpcs[&net.vpc].tags.stack().or(aws.has.subnets[&net.subnet].tags.stack()).is_some();
                if !has_stack {
                    let stack = aws.stack("network").network(&net).id();
                    aws.delete_stack(&stack).unwrap();
                }
            }
            Neighbour => {
                aws.cluster(&net, "neighbour");
                aws.delete_cluster("neighbour", Caller::User).unwrap();
            }
            RefusedSubnet => drop(aws.delete_subnet(&net.subnet, Caller::User)),
            RefusedVpc => drop(aws.delete_vpc(&net.vpc, Caller::User)),
            RequestForGroup => drop(aws.request(json!({"securityGroup": group}))),
            RequestForVpc => drop(aws.request(json!({"vpc": net.vpc}))),
            RequestForCluster => drop(aws.request(json!({"cluster": "shop"}))),
            CommandForVpc => command = Some(Target::Vpc { id: net.vpc.into() }),
            CommandForCluster => command = Some(cluster("shop")),
            FailedStack => aws.set_stack_status(&stack, DELETE_FAILED, ""),
            Patrol => aws.patrol(),
            RequestForStack => drop(aws.request(json!({"stack": stack}))),
            CommandForStack => command = Some(Target::Stack { id: stack.into() }),
        }
        drop(aws);
        let stated = settings.stating(|it| (it.being_deleted, it.with_vpc) = (true, true));
        command.into_iter().for_each(|target| janitor.fix(seconds(0), target, stated.clone()));
        janitor.settle();
        janitor
    }
}

/// The second covered region. Its one stack has the instance profile `borrowed_1234`.
fn region_elsewhere() -> Account {
    let mut aws = Account::in_region("us-east-1");
    aws.stack("far").with("Profile", "AWS::IAM::InstanceProfile", "borrowed_1234");
    aws
}

fn cluster(name: &str) -> Target {
    Target::Cluster { name: name.into(), vpcs: [].into(), named: true }
}

/// With the veto, none of `ways` changes the thing whose id `build` returns. Without it, just those in `reaching` do,
/// unless `read` is denied.
#[track_caller]
fn assert_shielded(ways: &[Way], reaching: &[Way], read: &str, build: impl Fn(&mut Scene) -> String) {
    let changers = |has_veto, denied| {
        let changes = |way: &&Way| {
            let mut scene = Scene::new(has_veto);
            let id = build(&mut scene);
            way.meet(scene, denied).changed().contains(&id)
        };
        ways.iter().filter(changes).copied().collect::<Vec<_>>()
    };
    let (despite_veto, without_veto) = (changers(true, NO_READ), changers(false, NO_READ));
    assert!(despite_veto.is_empty(), "changed in spite of the veto by {despite_veto:?}");
    assert_eq!(without_veto, reaching, "the ways that change the near miss");
    if read != NO_READ {
        let blindly = changers(false, read);
        assert!(blindly.is_empty(), "changed by {blindly:?}, though {read} is denied");
    }
}

#[track_caller]
fn shields(reaching: &[Way], read: &str, build: impl Fn(&mut Scene) -> String) {
    assert_shielded(TO_A_THING, reaching, read, build);
}

/// `build` adds to the stack `app`, which has failed on a leak in its group.
#[track_caller]
fn shields_in_failed_stack(read: &str, build: impl Fn(&mut Scene) -> String) {
    assert_shielded(TO_A_FAILED_STACK, TO_A_FAILED_STACK, read, |s| {
        s.leak();
        s.aws.extend_stack(&s.stack).with_service_role();
        let id = build(s);
        s.aws.set_stack_status(&s.stack, DELETE_FAILED, "");
        s.aws.set_resource_status(&s.stack, "Nodes", DELETE_FAILED, "resource has a dependent object");
        s.aws.events.clear();
        id
    });
}
