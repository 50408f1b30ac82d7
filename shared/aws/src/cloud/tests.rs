//! The exact form of each changing call, and the replies that must not be taken at face value.

mod stack_resources;

use janitor_core::error::ErrorKind;
use janitor_core::model::{ClusterName, NodegroupId, SecurityGroupRule};
use janitor_core::plan::{Action, RetrySubject};
use janitor_core::ports::{Reads, Stacks};

use super::{AwsCloud, change};
use crate::replay::Replay;

fn cloud(replies: &[(u16, &str)]) -> (AwsCloud, Replay) {
    let replay = Replay::of(replies);
    (AwsCloud::new(replay.config.clone()), replay)
}

fn success(operation: &str, content: &str) -> String {
    format!("<{operation}Response><{operation}Result>{content}</{operation}Result>{content}</{operation}Response>")
}

fn ec2_error(code: &str) -> String {
    format!("<Response><Errors><Error><Code>{code}</Code><Message>no</Message></Error></Errors></Response>")
}

fn query_error(code: &str, message: &str) -> String {
    format!("<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>")
}

/// Without the API version, and sorted.
fn parameters(request: &str) -> String {
    let mut pairs: Vec<_> = request.trim_start_matches("POST / ").split('&').collect();
    pairs.retain(|pair| !pair.starts_with("Version=") && !pair.starts_with("Action="));
    pairs.sort();
    pairs.join(" ")
}

fn revoke(egress: bool) -> Action {
    Action::RevokeRule(SecurityGroupRule {
        id: "sgr-1".into(),
        group: "sg-1".into(),
        egress,
        ..SecurityGroupRule::default()
    })
}

#[tokio::test]
async fn each_removal_is_one_call_with_nothing_forced() {
    let (role, name) = (String::from("r"), String::from("x"));
    for (action, operation, expected) in [
        (Action::DeleteInterface { id: name.clone() }, "DeleteNetworkInterface", "NetworkInterfaceId=x"),
        (
            Action::DetachInterface { id: "eni".into(), attachment: name.clone() },
            "DetachNetworkInterface",
            "AttachmentId=x",
        ),
        (Action::DeleteClassicBalancer { name: name.clone() }, "DeleteLoadBalancer", "LoadBalancerName=x"),
        (Action::DeleteBalancer { arn: name.clone() }, "DeleteLoadBalancer", "LoadBalancerArn=x"),
        (Action::DeleteTargetGroup { arn: name.clone() }, "DeleteTargetGroup", "TargetGroupArn=x"),
        (revoke(false), "RevokeSecurityGroupIngress", "GroupId=sg-1 SecurityGroupRuleId.1=sgr-1"),
        (revoke(true), "RevokeSecurityGroupEgress", "GroupId=sg-1 SecurityGroupRuleId.1=sgr-1"),
        (Action::DeleteGroup { id: name.clone() }, "DeleteSecurityGroup", "GroupId=x"),
        (Action::DeleteEndpoint { id: name.clone() }, "DeleteVpcEndpoints", "VpcEndpointId.1=x"),
        (Action::TerminateInstance { id: name.clone() }, "TerminateInstances", "InstanceId.1=x"),
        (
            Action::DetachPolicy { role: role.clone(), policy_arn: name.clone() },
            "DetachRolePolicy",
            "PolicyArn=x RoleName=r",
        ),
        (
            Action::LeaveProfile { role, profile: name },
            "RemoveRoleFromInstanceProfile",
            "InstanceProfileName=x RoleName=r",
        ),
    ] {
        let (cloud, replay) = cloud(&[(200, &success(operation, ""))]);
        change::remove(&cloud, &action).await.unwrap();
        let request = &replay.requests()[0];
        assert!(request.contains(&format!("Action={operation}&")), "{request}");
        assert_eq!(parameters(request), expected);
    }
}

#[tokio::test]
async fn a_failure_inside_a_successful_reply_is_a_failure() {
    let unsuccessful = |code| {
        success(
            "DeleteVpcEndpoints",
            &format!("<unsuccessful><item><error><code>{code}</code></error></item></unsuccessful>"),
        )
    };
    let (cloud, _) = cloud(&[
        (200, &unsuccessful("InvalidVpcEndpoint.NotFound")),
        (200, &unsuccessful("OperationNotPermitted")),
        (200, &success("RevokeSecurityGroupIngress", "<return>false</return>")),
    ]);
    let delete = Action::DeleteEndpoint { id: "vpce-1".into() };
    assert_eq!(change::remove(&cloud, &delete).await.unwrap_err().kind, ErrorKind::Gone);
    assert_eq!(change::remove(&cloud, &delete).await.unwrap_err().kind, ErrorKind::Refused);
    assert_eq!(change::remove(&cloud, &revoke(false)).await.unwrap_err().kind, ErrorKind::Refused);
}

#[tokio::test]
async fn a_retry_is_plain_and_its_own_token_is_no_error() {
    let (cloud, replay) = cloud(&[(400, &query_error("TokenAlreadyExistsException", "seen")), (200, "{}")]);
    change::retry(&cloud, &RetrySubject::Stack("arn:stack".into()), "eks-janitor-1").await.unwrap();
    change::retry(&cloud, &RetrySubject::Nodegroup(NodegroupId::parse("shop/a").unwrap()), "").await.unwrap();
    assert_eq!(parameters(&replay.requests()[0]), "ClientRequestToken=eks-janitor-1 StackName=arn:stack");
    assert_eq!(replay.requests()[1].trim(), "DELETE /clusters/shop/node-groups/a");
}

#[tokio::test]
async fn a_listing_is_whole_or_an_error() {
    let empty_page = success("DescribeNetworkInterfaces", "<networkInterfaceSet/><nextToken>more</nextToken>");
    let item = "<item><networkInterfaceId>eni-1</networkInterfaceId><interfaceType>nat_gateway</interfaceType>\
        <operator><managed>true</managed><principal>eks.amazonaws.com</principal></operator></item>";
    let last_page = success("DescribeNetworkInterfaces", &format!("<networkInterfaceSet>{item}</networkInterfaceSet>"));
    let throttled = ec2_error("RequestLimitExceeded");
    let (cloud, replay) = cloud(&[(200, &empty_page), (200, &last_page), (200, &empty_page), (503, &throttled)]);

    let found = cloud.interfaces_in(&["vpc-1".into()]).await.unwrap();
    assert_eq!((found[0].kind.as_str(), found[0].operator.as_deref()), ("nat_gateway", Some("eks.amazonaws.com")));
    assert!(!found[0].is_detached(), "an interface with no status is not known to be detached");
    assert!(replay.requests().iter().all(|request| request.contains("IncludeManagedResources=true")));
    assert_eq!(cloud.interfaces_in(&["vpc-1".into()]).await.unwrap_err().kind, ErrorKind::Transient);
}

#[tokio::test]
async fn instances_that_ec2_hides_are_asked_for() {
    let (cloud, replay) = cloud(&[(200, &success("DescribeInstances", ""))]);
    assert_eq!(cloud.instances_in(&Some("vpc-1".into())).await, Ok(vec![]));
    assert!(replay.requests()[0].contains("IncludeManagedResources=true"));
}

#[tokio::test]
async fn a_profiles_users_leave_out_only_the_terminated() {
    let instance = |state| {
        format!("<item><instanceId>{state}</instanceId><instanceState><name>{state}</name></instanceState></item>")
    };
    let instances = ["terminated", "stopped", "unheard-of"].map(instance).concat();
    let reservations =
        format!("<reservationSet><item><instancesSet>{instances}</instancesSet></item></reservationSet>");
    let (cloud, replay) = cloud(&[(200, &success("DescribeInstances", &reservations))]);
    let users = cloud.instances_using(&("us-west-2".into(), "arn:profile".into())).await.unwrap();
    assert_eq!(users.into_iter().map(|it| it.id).collect::<Vec<_>>(), ["stopped", "unheard-of"]);
    assert!(replay.requests()[0].contains("Filter.1.Name=iam-instance-profile.arn&Filter.1.Value.1=arn:profile"));
}

#[tokio::test]
async fn only_eks_itself_can_say_that_a_cluster_does_not_exist() {
    let (cloud, _) = cloud(&[
        (404, r#"{"__type":"ResourceNotFoundException"}"#),
        (404, "<html>Not Found</html>"),
        (200, "{}"),
        (403, r#"{"__type":"AccessDeniedException"}"#),
    ]);
    assert_eq!(cloud.cluster(ClusterName::new("shop")).await, Ok(None));
    for kind in [ErrorKind::Refused, ErrorKind::Refused, ErrorKind::Denied] {
        let error = cloud.cluster(ClusterName::new("shop")).await.unwrap_err();
        assert_eq!((error.kind, error.action.as_str()), (kind, "eks:DescribeCluster"));
    }
}

#[tokio::test]
async fn a_failed_nodegroup_shows_its_group_and_issues() {
    let reply = r#"{"nodegroup":{"status":"DELETE_FAILED","resources":{"remoteAccessSecurityGroup":"sg-1"},
        "health":{"issues":[{"code":"AccessDenied","message":"no"}]}}}"#;
    let (cloud, _) = cloud(&[(200, reply)]);
    let nodegroup = cloud.nodegroup(&NodegroupId::parse("shop/a").unwrap()).await.unwrap().unwrap();
    assert!(nodegroup.failed_to_delete());
    assert_eq!(
        (nodegroup.remote_access_group.unwrap(), nodegroup.issues),
        ("sg-1".into(), vec!["AccessDenied: no".into()])
    );
}

#[tokio::test]
async fn a_protection_or_a_health_that_is_not_stated_means_keep() {
    let targets = "<TargetHealthDescriptions><member><TargetHealth><State>new</State></TargetHealth></member>\
        <member><TargetHealth><State>unused</State></TargetHealth></member></TargetHealthDescriptions>";
    let (cloud, _) = cloud(&[
        (200, &success("DescribeLoadBalancerAttributes", "")),
        (200, &success("DescribeInstanceAttribute", "")),
        (200, &success("DescribeTargetHealth", targets)),
    ]);
    assert_eq!(cloud.balancer_attributes("arn:").await.map(|it| it.say_protected()), Ok(true));
    assert_eq!(cloud.instance_is_protected("i-1").await, Ok(true));
    let targets = cloud.targets("arn:aws:elasticloadbalancing:eu-west-1:1:targetgroup/a/b").await.unwrap();
    assert_eq!(targets.iter().map(|it| it.healthy).collect::<Vec<_>>(), [true, false]);
}

#[tokio::test]
async fn failed_stacks_show_their_root() {
    let member =
        |id, root| format!("<member><StackId>{id}</StackId>{root}<StackStatus>DELETE_FAILED</StackStatus></member>");
    let stacks = format!("<StackSummaries>{}{}</StackSummaries>", member("a", ""), member("b", "<RootId>a</RootId>"));
    let replay = Replay::of(&[(200, &success("ListStacks", &stacks))]);
    let cloud = crate::stacks::CloudFormation(aws_sdk_cloudformation::Client::new(&replay.config));
    let roots: Vec<_> = cloud.failed().await.unwrap().into_iter().map(|it| it.root).collect();
    assert_eq!(roots, [None, Some("a".into())]);
    assert_eq!(parameters(&replay.requests()[0]), "StackStatusFilter.member.1=DELETE_FAILED");
}

#[tokio::test]
async fn a_namesake_of_another_type_is_no_owner() {
    let resources = "<StackResources><member><StackId>s</StackId><PhysicalResourceId>shop</PhysicalResourceId>\
        <ResourceType>AWS::S3::Bucket</ResourceType></member></StackResources>";
    let (found, none) =
        (success("DescribeStackResources", resources), query_error("ValidationError", "Stack for shop does not exist"));
    let (cloud, _) = cloud(&[(200, &found), (200, &found), (400, &none)]);
    assert_eq!(cloud.stack_owning(&("AWS::S3::Bucket".into(), "shop".into())).await, Ok(Some("s".into())));
    assert_eq!(cloud.stack_owning(&("AWS::EKS::Cluster".into(), "shop".into())).await, Ok(None));
    assert_eq!(cloud.stack_owning(&("AWS::EKS::Cluster".into(), "shop".into())).await, Ok(None));
}

#[test]
fn every_interface_type_that_the_sdk_knows_has_an_owner_in_words() {
    use janitor_core::recognise::{InterfaceMaker, of_interface};
    for kind in aws_sdk_ec2::types::NetworkInterfaceType::values() {
        let interface = janitor_core::model::Interface { kind: kind.to_string(), ..Default::default() };
        let is_named = match of_interface(&interface) {
            InterfaceMaker::Service(service) => service.listing.is_some(),
            // These are the types of an ENI that a person makes.
            InterfaceMaker::Unknown => ["interface", "efa", "efa-only"].contains(kind),
            _ => true,
        };
        assert!(is_named, "{kind}");
    }
}
