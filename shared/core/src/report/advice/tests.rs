//! Every reason to keep, put to every kind of thing. Other tests parse the snapshot's commands: the `aws` ones against
//! botocore's models, and the `eks-janitor` ones with the command's own parser.

use std::collections::BTreeSet;

use super::*;
use crate::model::{ComponentKind, Database, NodegroupId, SecurityGroup};
use crate::recognise::ServiceKind;

const VPC: &str = "vpc-0a1b2c3d";
const HELD: &str = "sg-0a1b2c3d";
const STACK: &str = "arn:aws:cloudformation:eu-west-1:111122223333:stack/app/1a2b";

fn things() -> Vec<Thing> {
    use ComponentKind::*;
    let text = |it: &str| it.to_owned();
    let nodegroup = NodegroupId { cluster: text("shop").into(), name: text("workers") };
    let service = |kind, owner: Option<&str>, target: Option<&str>, listing| Detail::ServiceInterface {
        kind,
        owner_id: owner.map(text),
        mount_target: target.map(text),
        subnet: text("subnet-0a1b2c3d"),
        listing,
    };
    let instance =
        |group: Option<&str>, nodegroup| Detail::Instance { scaling_group: group.map(text), nodegroup, region: None };
    let resource =
        |kind: &str| Detail::StackResource { stack: text(STACK).into(), logical_id: text("Part"), kind: text(kind) };
    let mut details = vec![
        Detail::Unseen,
        Detail::Interface,
        Detail::LambdaInterface,
        service(ServiceKind::Database, None, None, None),
        service(ServiceKind::FileSystem, Some("fs-1"), Some("fsmt-1"), None),
        service(ServiceKind::NatGateway, Some("nat-1"), None, None),
        service(ServiceKind::TransitAttachment, Some("tgw-attach-1"), None, None),
        service(ServiceKind::Other, None, None, None),
        instance(None, None),
        instance(Some("workers"), None),
        instance(Some("workers"), Some(nodegroup.clone())),
        Detail::Balancer { classic: true, workload: None },
        Detail::Balancer { classic: false, workload: Some(text("web/front")) },
        Detail::TargetGroup,
        Detail::Group { is_made_by_person: true },
        Detail::Rule { group: text(HELD), egress: false },
        Detail::Rule { group: text(HELD), egress: true },
        Detail::Endpoint,
        Detail::Subnet,
        Detail::Vpc,
        Detail::RegionalNatGateway,
        Detail::Attachment { gateway: text("igw-1") },
        Detail::Cluster,
        Detail::Nodegroup(nodegroup),
        Detail::FargateProfile { cluster: text("shop").into(), name: text("default") },
        Detail::Capability { cluster: text("shop").into(), name: Some(text("argo")) },
        Detail::Capability { cluster: text("shop").into(), name: None },
        Detail::Role,
        Detail::InlinePolicy { role: text("nodes"), name: text("extra") },
        Detail::Policy { role: text("nodes"), arn: text("arn:aws:iam::aws:policy/Extra") },
        Detail::Membership { role: text("nodes"), profile: text("extra") },
        Detail::Stack { id: text(STACK).into() },
        resource(MANAGED_POLICY),
        resource("AWS::CertificateManager::Certificate"),
    ];
    let components =
        [RouteTable, NetworkAcl, InternetGateway, EgressOnlyGateway, VpnGateway, Peering, TransitAttachment];
    details.extend(components.map(Detail::Component));
    for listing in crate::recognise::SERVICES.iter().map(|service| service.listing) {
        details.push(service(
            ServiceKind::Other,
            Some("owner-1").filter(|_| !listing.id_flag.is_empty()),
            None,
            Some(listing),
        ));
    }
    let thing = |detail: Detail| Thing {
        kind: if matches!(detail, Detail::Stack { .. }) { Kind::Stack } else { Kind::Other },
        id: text("thing-1"),
        what: String::new(),
        cluster: None,
        vpc: Some(text(VPC).into()),
        interfaces: Default::default(),
        groups: Some((text("eni-1"), vec![text(HELD)])),
        keep_key: Some(text(KEEP_TAG)),
        is_from_kubernetes: false,
        detail,
    };
    details.into_iter().map(thing).collect()
}

fn refusals() -> Vec<KeepReason> {
    use crate::plan::Veto::*;
    use KeepReason::*;
    let (name, names) = (|| "shop".to_owned(), || BTreeSet::from(["eu-west-1".to_owned(), "us-east-1".to_owned()]));
    let with_text: [fn(String) -> KeepReason; 22] = [
        DamagedRecord,
        VpcInUse,
        SiblingServes,
        UnseenNodeLives,
        Vetoed,
        |id| MayBeInKeptVpc(id.into()),
        StackUnknown,
        |id| ClusterAlive(id.into()),
        |id| ClusterUnproven(id.into()),
        StackOwned,
        OtherAccount,
        ServiceOwned,
        |id| OrphanNode(id.into()),
        HealthyTarget,
        LiveTarget,
        ForeignTargetGroup,
        UsedBy,
        UsesRole,
        NodegroupAlive,
        |id| MadeLater(id.into()),
        FailedOtherwise,
        LiveWithoutBlocker,
    ];
    let rest = [
        Veto(KeepTag),
        Veto(VpcKeepTag(name().into())),
        Veto(Protected),
        Veto(NothingToDoWithEks),
        Veto(OwnRoleDenied { stack: STACK.into(), resource: "Cluster".into(), role: name() }),
        MayBeAdopted,
        MayHaveBeenKept,
        NotBeingDeleted,
        FailedToDelete,
        UnknownId,
        TooSlow,
        NoCluster,
        ServesPod,
        Unowned,
        InstanceAlive,
        NotFromKubernetes,
        NeverRemoved,
        Abandoned("EKS"),
        NoTargetGroup,
        GroupNotDoomed,
        VpcNotDoomed,
        RetryNotReady,
        RollbackFailed,
        MayContainData,
        Recreated,
        Shared(names().into_iter().map(Into::into).collect()),
        RoleServesOthers(Vec::new()),
        Veto(OutsidePattern { parameter: "StackNamePattern", pattern: name() }),
        Veto(NotAuthorised { resource: name() }),
        CallFailed { action: name(), code: "ResourceInUse".into() },
        RegionsForbidden { forbidden: names(), allowed: names() },
        RetriesSpent { times: 3, last: None },
    ];
    with_text.map(|make| make(name())).into_iter().chain(rest).collect()
}

fn inventory(aurora: Option<&str>) -> Inventory {
    let mut inventory =
        Inventory { account: "111122223333".into(), region: "eu-west-1".into(), ..Inventory::default() };
    let default = SecurityGroup { id: "sg-0d0d0d0d".into(), name: "default".into(), ..SecurityGroup::default() };
    inventory.candidates.groups_in.insert(VPC.into(), Ok(vec![default]));
    let (subnets, groups) = (vec!["subnet-0a1b2c3d".into()], vec![HELD.into()]);
    let orders = Database { id: "orders".into(), cluster: aurora.map(Into::into), subnets, groups };
    inventory.subjects.databases.insert((), Ok(vec![orders]));
    inventory
}

#[test]
fn every_printed_command() {
    let targets = [
        Target::Stack { id: STACK.into() },
        Target::SecurityGroup { id: HELD.into() },
        Target::Gateway { id: "igw-0a1b2c3d".into() },
        Target::Cluster { name: "shop".into(), vpcs: BTreeSet::new(), named: true },
        Target::Nodegroup { id: NodegroupId { cluster: "shop".into(), name: "workers".into() }, created_at: None },
    ];
    let every_flag = Settings {
        stack_name_pattern: "a-*,b-*".into(),
        cluster_name_pattern: "a-*".into(),
        role_name_pattern: "a-*".into(),
        retry: false,
        terminate_orphan_nodes: true,
        remove_unowned_interfaces: true,
        ..Settings::default().stating(|it| (it.with_vpc, it.with_groups, it.in_vpc) = (true, true, Some(VPC.into())))
    };
    let (mut commands, usual) = (BTreeSet::new(), Settings::default());
    for (target, inventory) in itertools::iproduct!(&targets, &[inventory(None), inventory(Some("orders"))]) {
        let advisor = Advisor { target, settings: &usual, inventory };
        commands.extend(Advisor { settings: &every_flag, ..advisor }.fix().map(|it| it.to_string()));
        for thing in things() {
            let kept = itertools::iproduct!(refusals(), [HELD, VPC])
                .map(|(why, held)| advisor.for_kept(&why, &thing, &[held.into()]));
            commands.extend(kept.chain([advisor.for_waiting(&thing)]).filter_map(|step| step.command));
        }
    }
    insta::assert_snapshot!(commands.iter().join("\n"));
}
