//! Many accounts, and cleaning one down to nothing.

use janitor_core::ports::Clock;
use janitor_core::settings::Settings;
use janitor_sim::{Account, Caller, Deployment, Fault, Laptop, Operator, World, hours};
use serde_json::json;

use crate::{changed, stuck_shop};

/// Each member runs a real janitor. The third's stack is freed by a person, and the second's stays stuck.
fn hub() -> (Laptop, Vec<String>) {
    let (mut log, mut blockers) = (Vec::new(), Vec::new());
    for (account, has_database, is_freed) in
        [("111111111111", false, false), ("222222222222", true, false), ("333333333333", true, true)]
    {
        let (world, shop, _) = stuck_shop();
        let database = has_database.then(|| {
            world.account().database(&shop.network).with(|it| it.description += " ##[error] | fields @message").id()
        });
        let mut janitor = Deployment::with(world, Settings::default());
        janitor.settle();
        if is_freed {
            janitor.account().has.interfaces.remove(database.as_ref().unwrap());
            janitor.account().request(json!({"stack": shop.stack}));
            janitor.settle();
        }
        blockers.extend(database);
        // EventBridge may deliver an event twice.
        let events = janitor
            .reports()
            .into_iter()
            .map(|it| (it.finished_at, json!({"account": account, "detail": it}).to_string()));
        log.extend(events.flat_map(|it| [it.clone(), it]));
    }
    log.push((log[0].0, r#"{"account": "444444444444", "detail": "junk"}"#.into()));
    let mut laptop = Laptop::new(&World::new(Account::new()));
    laptop.operator.hub_log = Some(log);
    (laptop, blockers)
}

#[test]
fn the_hub_answers_for_three_accounts_with_the_account_on_each_line() {
    let (laptop, blockers) = hub();
    let all = laptop.run("history --organization --since 7d");
    all.assert(
        0,
        &[
            "111111111111 eksctl-shop-cluster",
            "222222222222 eksctl-shop-cluster",
            "333333333333 eksctl-shop-cluster",
            "Not read",
        ],
    );
    let stuck = laptop.run("history --organization --stuck --profile hub");
    stuck.assert(0, &["222222222222", &blockers[0]]).assert_lacks(&[
        "111111111111",
        "333333333333",
        "--profile hub",
        "##[",
    ]);
    let summary = &laptop.run("history --organization --summary --json").json()["summary"];
    assert_eq!(["accounts", "teardowns", "rescued", "blocked"].map(|it| summary[it].as_u64().unwrap()), [3, 3, 2, 1]);
    assert_eq!(summary["removed"]["byKind"]["interface"], 3, "{summary:#}");
}

#[test]
fn an_account_with_no_hub_says_where_to_ask() {
    Laptop::new(&World::new(Account::new())).run("history --organization").assert(2, &["has no hub", "--profile"]);
}

#[test]
fn profiles_may_be_patterns() {
    let mut laptop = Laptop::new(&stuck_shop().0);
    laptop.profiles = ["dev-a", "prod"].map(|name| (name.to_owned(), Operator::new(&laptop.operator.world))).into();
    laptop.run("scan --profiles 'dev-*'").assert(1, &["--profile dev-a"]).assert_lacks(&["prod"]);
    laptop.run("scan --profiles 'test-*'").assert(2, &["no profile matches"]);
}

/// `old` died 60 days ago and left its whole network. `new` died today.
fn sandbox() -> (World, [String; 5]) {
    let mut aws = Account::new();
    let leave = |aws: &mut Account, name| {
        let network = aws.network();
        aws.eks_group(&network, name);
        (aws.ingress(&network, name, name).balancer, network)
    };
    let (old, network) = leave(&mut aws, "old");
    let (volume, nat, endpoint) =
        (aws.volume("old", "a'b\n$(id)", 100).id(), aws.nat_gateway(&network), aws.endpoint(&network, "sts", &[]).id());
    aws.karpenter_template("old");
    aws.wait(hours(24 * 60));
    let (new, _) = leave(&mut aws, "new");
    (World::new(aws), [old, new, volume, nat, endpoint])
}

#[test]
fn older_than_leaves_the_new_alone_and_needs_its_unit() {
    let (world, [old, new, ..]) = sandbox();
    let laptop = Laptop::new(&world);
    laptop.run("scan --older-than 30d").assert(1, &["--cluster old"]).assert_lacks(&["--cluster new"]);
    laptop.run("fix --all --yes --older-than 30").assert(2, &["looks like"]);
    laptop.run("fix --all --yes --older-than 30d").assert(0, &["Left out by --older-than, as newer or undated: new"]);
    assert!(changed(&world).contains(&old) && !changed(&world).contains(&new));
}

#[test]
fn older_than_counts_from_the_deletion_and_leaves_out_what_it_cannot_date() {
    for (days_since_deletion, is_history_denied, is_cleared) in
        [(0, false, false), (31, false, true), (31, true, false)]
    {
        let mut aws = Account::new();
        let network = aws.network();
        let eks_group = aws.cluster(&network, "shop");
        let ingress = aws.ingress(&network, "shop", "front");
        aws.rule(&ingress.group, &eks_group);
        aws.wait(hours(24 * 200));
        aws.delete_cluster("shop", Caller::User).unwrap();
        aws.wait(hours(24 * days_since_deletion + 1));
        let world = World::new(aws);
        if is_history_denied {
            world.fail("cloudtrail:LookupEvents", Fault::Denied);
        }
        let ran = Laptop::new(&world).run("fix --all --yes --older-than 30d");
        assert_eq!(changed(&world).contains(&ingress.balancer), is_cleared, "{days_since_deletion} days");
        ran.assert(0, if is_history_denied { &["since cloudtrail:LookupEvents failed"] } else { &[] });
    }
}

#[tokio::test]
async fn a_deletion_that_the_event_history_lacks_is_ninety_days_old() {
    for (limit, is_cleared) in [("90d", true), ("91d", false)] {
        let (world, [old, ..]) = sandbox();
        world.sleep(hours(24 * 300)).await;
        Laptop::new(&world).run(&format!("fix --all --yes --older-than {limit}"));
        assert_eq!(changed(&world).contains(&old), is_cleared, "{limit}");
    }
}

#[test]
fn the_script_does_not_finish_a_stack_whose_cluster_still_works() {
    for works in [true, false] {
        let mut aws = Account::new();
        let shop = aws.eksctl_cluster("shop");
        let early = aws.group(&shop.network, "early").id();
        aws.extend_stack(&shop.stack).with("Early", "AWS::EC2::SecurityGroup", &early).deleted_first();
        if works {
            aws.extend_stack(&shop.stack).stopping_at_failure();
        }
        aws.leak(&shop.network).in_group(&early);
        aws.fail_stack(&shop.stack);
        let script = Laptop::new(&World::new(aws)).run("scan --script").stdout;
        assert_eq!(script.lines().any(|it| it.starts_with("eks-janitor fix --stack")), !works, "{script}");
        assert_eq!(script.contains("more than the scan planned"), works, "{script}");
    }
}

#[test]
fn a_scan_counts_an_empty_vpcs_gateways_and_endpoints_only_while_it_is_empty() {
    let (world, [.., nat, endpoint]) = sandbox();
    let laptop = Laptop::new(&world);
    laptop.run("scan --csv").assert(1, &[&nat, &endpoint]);
    laptop.run("scan").assert(1, &["without traffic"]);
    let vpc = world.account().has.endpoints[&endpoint].vpc.clone();
    let network = world.account().subnet(&vpc);
    world.account().instance(&network, &[]);
    laptop.run("scan --csv").assert_lacks(&[&nat, &endpoint]);
}

#[test]
fn the_script_is_grouped_by_cluster_and_comments_out_every_aws_line() {
    let (world, [_, _, volume, nat, _]) = sandbox();
    let script = Laptop::new(&world).run("scan --script").stdout;
    let (comments, commands): (Vec<_>, Vec<_>) =
        script.lines().filter(|it| !it.is_empty()).partition(|it| it.starts_with('#'));
    assert!(
        comments.iter().any(|it| it.contains("cluster old") && it.contains("60 days ago") && it.contains("a month")),
        "{script}"
    );
    assert!(
        comments.iter().any(|it| it.contains(&format!("delete-volume --region eu-west-1 --volume-id {volume}"))),
        "{script}"
    );
    assert!(commands.iter().all(|it| it.starts_with("eks-janitor fix --cluster ") || *it == "set -e"), "{script}");
    assert!(commands.len() == 3 && comments.iter().any(|it| it.contains("aws ") && it.contains(&nat)), "{script}");
    assert!(std::process::Command::new("sh").args(["-n", "-c", &script]).status().unwrap().success());
}

#[test]
fn fix_all_speaks_of_the_abandoned_cluster_that_a_scan_lists() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let workers = aws.eksctl_nodegroup(&shop, "workers");
    aws.delete_stack(&workers.stack).unwrap();
    aws.wait(hours(2));
    Laptop::new(&World::new(aws)).run("fix --all --yes").assert(0, &["Cluster shop is still up and billed"]);
}
