//! A next step depends on how the thing is held, and a suggested `fix` does what the plan showed.

use janitor_core::model::Database;
use janitor_core::model::resource_type::*;
use janitor_core::report::Status;
use janitor_core::settings::{Mode, Settings};
use janitor_sim::{Account, Caller, Deployment};

use crate::support::*;

fn command(janitor: &Deployment, id: &str) -> String {
    janitor.item(id, Status::Kept).next.unwrap().command.unwrap_or_default()
}

#[test]
fn a_group_comes_off_what_only_uses_it() {
    let (mut aws, net, group, stack) = group_stack();
    let other = aws.group(&net, "other").id();
    let (endpoint, instance) =
        (aws.endpoint(&net, "ecr.api", &[&group]).id(), aws.instance(&net, &[&group, &other]).id());
    let files = aws
        .service_interface(&net, "EFS mount target for fs-0a1b2c3d (fsmt-0a1b2c3d)")
        .in_group(&group)
        .in_group(&other)
        .id();
    let database = aws.database(&net).in_group(&group).in_group(&other).id();
    let (subnets, groups) = (vec![net.subnet.clone()], vec![other.clone(), group.clone()]);
    aws.has.databases.push(Database { id: "orders".into(), cluster: None, subnets: subnets.clone(), groups });
    aws.has.databases.push(Database { id: "billing".into(), cluster: None, subnets, groups: vec![other.clone()] });
    let janitor = fix(aws, &stack);
    assert!(
        command(&janitor, &endpoint).contains(&format!("--remove-security-group-ids {group} --add-security-group-ids"))
    );
    assert!(command(&janitor, &instance).ends_with(&format!("--groups {other}")));
    assert!(command(&janitor, &files).ends_with(&format!("--mount-target-id fsmt-0a1b2c3d --security-groups {other}")));
    assert!(command(&janitor, &database).ends_with(&format!("orders --vpc-security-group-ids {other}")));
    assert_eq!(janitor.item(&database, Status::Kept).reason, "it belongs to an RDS database: orders");
}

#[test]
fn what_holds_a_subnet_must_go_and_its_owner_is_acted_on() {
    let (mut aws, net, stack) = vpc_stack();
    let endpoint = aws.endpoint(&net, "ecr.api", &[]).id();
    let scaled = aws.instance(&net, &[]).tag("aws:autoscaling:groupName", "workers").id();
    let janitor = fix(aws, &stack);
    assert!(command(&janitor, &endpoint).contains("delete-vpc-endpoints"));
    assert!(
        command(&janitor, &scaled).contains("update-auto-scaling-group")
            && !janitor.notices().contains("terminate-inst")
    );
}

#[test]
fn a_profile_that_holds_a_role_has_its_own_command() {
    let mut aws = Account::new();
    let role = aws.role("KarpenterNodeRole-shop").id();
    aws.profile(&role, "shop_1584");
    let stack = aws.stack("karpenter").with("Role", ROLE, &role).id();
    let notice = fix(aws, &stack).notices();
    assert!(notice.contains("remove-role-from-instance-profile") && !notice.contains("policies"), "{notice}");
    assert!(notice.contains("--role-name-pattern 'eksctl-*,KarpenterNodeRole-shop'"), "{notice}");
}

#[test]
fn in_report_mode_the_suggested_fix_carries_the_settings_and_what_only_the_janitor_knew() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    aws.karpenter_node(&net, "shop", &[]);
    aws.delete_cluster("shop", Caller::User).unwrap();
    let settings = Settings {
        mode: Mode::Report,
        terminate_orphan_nodes: true,
        cluster_name_pattern: "s*".into(),
        ..Settings::default()
    };
    let suggested = run_with(aws, settings).report().next.remove(0).command.unwrap();
    let flags =
        format!("--terminate-orphan-nodes --cluster-name-pattern 's*' --cluster-is-gone shop --in-vpc {}", net.vpc);
    assert_eq!(suggested, format!("eks-janitor fix --cluster shop --region eu-west-1 {flags}"));
}

#[test]
fn a_freed_subnet_points_to_the_rest_of_its_dead_cluster() {
    let mut aws = Account::new();
    let net = aws.network();
    aws.eks_group(&net, "shop");
    aws.classic_service(&net, "shop", "web");
    aws.delete_subnet(&net.subnet, Caller::User).unwrap_err();
    let next = run(aws).report().next;
    assert!(next[0].advice.ends_with("run the destroy again"));
    assert_eq!(next[1].command.as_deref(), Some("eks-janitor fix --cluster shop --region eu-west-1"));
}

#[test]
fn a_description_cannot_pass_for_a_line_of_the_janitors() {
    let (mut aws, net, stack) = vpc_stack();
    aws.interface(&net, &format!("a\"{}removed  i-1\u{2800}\u{2800}gone", " ".repeat(45)));
    let notice = fix(aws, &stack).notices();
    assert!(notice.contains(r#""a\" removed i-1\u{2800}"#), "{notice}");
}

#[test]
fn no_step_leads_around_a_keep_tag() {
    let (mut aws, net, group, stack) = group_stack();
    let database = aws.group(&net, "database").id();
    let rule = aws.rule(&database, &group).id();
    let standing = aws.stack("database-access").with("FromNodes", INGRESS, &rule).id();
    aws.keep(&standing);
    assert_eq!(command(&fix(aws, &stack), "database-access"), "", "a standing stack is not for deleting");

    let mut aws = Account::new();
    let net = aws.network();
    aws.cluster(&net, "shop");
    aws.ingress(&net, "shop", "web");
    aws.keep("shop");
    aws.delete_cluster("shop", Caller::User).unwrap();
    let notice = run(aws).notices();
    assert!(notice.contains("KEPT") && !notice.contains("eks-janitor fix"), "{notice}");
}
