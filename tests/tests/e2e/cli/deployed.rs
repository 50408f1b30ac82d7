//! `request`, `history` and `doctor`, against a stack with the template's outputs.

use std::process::Stdio;

use janitor_tests::{ACCOUNT, Moto};
use serde_json::{Value, json};

use super::{janitor, leaks, run};
use crate::plumbing::{Plumbing, batch};

/// A queue stands where the intake would, so that a test can carry each event to the real function.
const DEPLOY: &str = r#"
queue = lambda name: {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": name}}
intake = {"Fn::GetAtt": ["Intake", "Arn"]}
pattern = {"source": ["eks-janitor"], "detail-type": ["Cleanup Requested"]}
resources = {
    "Intake": queue("intake"), "IntakeLetters": queue("intake-dead"), "SweeperLetters": queue("sweeper-dead"),
    "RequestRule": {"Type": "AWS::Events::Rule", "Properties": {"Name": "requests", "EventPattern": pattern, "State": "ENABLED"}},
}
outputs = {
    "TableName": "jobs", "TopicArn": boto3.client("sns").create_topic(Name="notices")["TopicArn"], "Mode": "fix",
    "IntakeFunctionArn": intake, "IntakeDeadLetterQueueUrl": {"Ref": "IntakeLetters"},
    "SweeperDeadLetterQueueUrl": {"Ref": "SweeperLetters"},
    "StackNamePattern": "*", "ClusterNamePattern": "*", "RoleNamePattern": "eksctl-*", **more_outputs,
}
template = {"Resources": resources, "Outputs": {key: {"Value": value} for key, value in outputs.items()}}
print(boto3.client("cloudformation").create_stack(StackName=name, TemplateBody=json.dumps(template))["StackId"])
target = boto3.resource("sqs").get_queue_by_name(QueueName="intake").attributes["QueueArn"]
boto3.client("events").put_targets(Rule="requests", Targets=[{"Id": "intake", "Arn": target}])
"#;

const START_TRAIL: &str = r#"
boto3.client("s3").create_bucket(Bucket="trail", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
trails = boto3.client("cloudtrail")
trails.create_trail(Name="audit", S3BucketName="trail", IsMultiRegionTrail=True)
trails.start_logging(Name="audit")
"#;

/// Returns the stack's id.
fn deploy(moto: &Moto, name: &str, more_outputs: Value) -> String {
    moto.python(&format!("name, more_outputs = {name:?}, {more_outputs}\n{DEPLOY}"))
}

fn deployed() -> Plumbing {
    let plumbing = Plumbing::create();
    deploy(&plumbing.moto, "eks-janitor", json!({}));
    plumbing
}

fn next_event(plumbing: &Plumbing) -> Value {
    serde_json::from_str(&plumbing.take("intake", 20)[0]).unwrap()
}

/// Runs `request --wait` while the real functions serve it. Returns its status and the report.
fn served(plumbing: &Plumbing, args: &[&str]) -> (Option<i32>, Value) {
    let mut command = janitor(&plumbing.moto, &[&["request", "--wait", "--timeout", "90", "--json"], args].concat());
    let mut waiting = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut event = next_event(plumbing);
    // moto leaves this out, and EventBridge does not.
    event["account"] = ACCOUNT.into();
    let passed = plumbing.start("intake").invoke(&event).unwrap();
    assert!(passed["targets"].is_array(), "{passed}");
    let sweeper = plumbing.start("sweeper");
    while waiting.try_wait().unwrap().is_none() {
        sweeper.invoke(&batch(&plumbing.take("messages", 1))).unwrap();
    }
    let output = waiting.wait_with_output().unwrap();
    let mut answer: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{args:?}: {}{:#?}", String::from_utf8_lossy(&output.stderr), sweeper.log()));
    (output.status.code(), answer["report"].take())
}

#[test]
fn a_request_is_answered_and_history_lists_what_it_removed() {
    let plumbing = deployed();
    let moto = &plumbing.moto;
    let (subnet, leaks) = leaks(moto);
    assert!(run(moto, &["history"]).words(0).starts_with("Nothing like that"));

    let (status, report) = served(&plumbing, &["--subnet", &subnet, "--dry-run"]);
    assert_eq!((status, &report["outcome"]), (Some(1), &json!("planned")));
    let (status, report) = served(&plumbing, &["--stack", "unknown"]);
    assert_eq!((status, &report["outcome"]), (Some(2), &json!("refused")));
    let (status, report) = served(&plumbing, &["--subnet", &subnet]);
    assert_eq!((status, &report["counts"]["removed"]), (Some(0), &json!(6)));

    let newest = run(moto, &["history", "--limit", "1"]).words(0);
    assert!(leaks.iter().all(|id| newest.contains(id)) && newest.contains("2 older jobs"), "{newest}");
    let jobs = &run(moto, &["history", &subnet, "--json"]).json(0)["jobs"];
    assert_eq!(
        [&jobs[0]["changes"][0]["confirmed"], &jobs[1]["dryRun"], &jobs[2]],
        [&json!(true), &json!(true), &json!(null)]
    );
}

#[test]
fn a_request_goes_to_the_janitors_region_and_names_the_targets() {
    let plumbing = Plumbing::create();
    let stack = deploy(&plumbing.moto, "janitor-staging", json!({"OtherRegions": "us-east-1,us-east-2"}));
    let request = |args: &[&str]| run(&plumbing.moto, &[&["request", "--deployment", &stack], args].concat());
    let arn = "arn:aws:eks:us-east-2:123456789012:cluster/shop";

    assert!(request(&["--cluster", " shop ", "--in-region", "us-east-1"]).words(0).starts_with("Sent request"));
    assert_eq!(next_event(&plumbing)["detail"], json!({"cluster": "shop", "region": "us-east-1", "dryRun": false}));
    let sent = request(&["--cluster", arn, "--dry-run", "--json"]).json(0);
    let event = next_event(&plumbing);
    assert_eq!(event["detail"], json!({"cluster": arn, "region": "us-east-2", "dryRun": true}));
    assert_eq!(event["id"], sent["requestId"]);

    request(&["--cluster", "shop", "--in-region", "us-west-2"]).assert_fails("does not cover us-west-2", "Regions");
    request(&["--cluster", "shop", "--wait", "--timeout", "1"]).assert_fails("no answer in 1 s", "eks-janitor doctor");
}

#[test]
fn a_missing_deployment_or_somebody_elses_stack_is_an_error() {
    let moto = Moto::start();
    for args in [&["doctor"][..], &["request", "--cluster", "shop"]] {
        run(&moto, args).assert_fails("no janitor is deployed as stack eks-janitor", "--deployment");
    }
    moto.python(
        r#"
template = {"Resources": {"Queue": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "orders"}}}}
boto3.client("cloudformation").create_stack(StackName="orders", TemplateBody=json.dumps(template))"#,
    );
    let ran = super::Ran::of(janitor(&moto, &["doctor"]).env("EKS_JANITOR_DEPLOYMENT", "orders"));
    ran.assert_fails("stack orders is not a working janitor", "--deployment");
}

#[test]
fn doctor_passes_a_healthy_deployment_and_names_each_fault() {
    let plumbing = deployed();
    let moto = &plumbing.moto;
    moto.python(START_TRAIL);
    let healthy = run(moto, &["doctor"]).words(0);
    assert!(healthy.starts_with("eks-janitor (eu-west-1, fix mode): healthy"), "{healthy}");

    moto.python(
        r#"
boto3.client("cloudtrail").stop_logging(Name="audit")
boto3.client("events").disable_rule(Name="requests")
boto3.resource("sqs").get_queue_by_name(QueueName="sweeper-dead").send_message(MessageBody="{}")
for subscription in boto3.resource("sns").subscriptions.all(): subscription.delete()"#,
    );
    let sick = run(moto, &["doctor"]).words(1);
    for part in [
        "3 problems, 1 warning",
        "PROBLEM trail: no trail is logging",
        "PROBLEM rules: requests is disabled",
        "aws events enable-rule --region eu-west-1 --name requests",
        "warning subscription: nobody gets notices",
        "ok dead-letters: none in the intake's queue",
        "PROBLEM dead-letters: 1 in the sweeper's queue",
    ] {
        assert!(sick.contains(part), "{part}: {sick}");
    }
}

#[test]
fn doctor_checks_the_forwarders_of_each_other_region() {
    let moto = Moto::start();
    let outputs = json!({"OtherRegions": "us-east-1,us-east-2", "ForwardedEventBusName": "forwarded"});
    let stack = deploy(&moto, "eks-janitor", outputs);
    let install = stack.rsplit('/').next().unwrap();
    moto.python(&format!(
        r#"
for region, bus, endings in [("us-east-1", "forwarded", "stack resource eks ec2 request"), ("us-east-2", "other", "stack")]:
    events = boto3.client("events", region_name=region)
    for name in (f"eks-janitor-{install}-{{ending}}" for ending in endings.split()):
        events.put_rule(Name=name, EventPattern='{{"source": ["aws.eks"]}}')
        events.put_targets(Rule=name, Targets=[{{"Id": "home", "Arn": f"arn:aws:events:eu-west-1:123456789012:event-bus/{{bus}}"}}])"#
    ));
    let diagnosis = run(&moto, &["doctor", "--json"]).json(1);
    let forwarders: Vec<_> =
        diagnosis["checks"].as_array().unwrap().iter().filter(|it| it["name"] == "forwarders").collect();
    assert_eq!(
        [&forwarders[0]["region"], &forwarders[0]["health"], &forwarders[1]["health"]],
        ["us-east-1", "ok", "problem"]
    );
    let detail = forwarders[1]["detail"].as_str().unwrap();
    assert!(detail.contains("-stack does not lead to the janitor") && detail.contains("-eks is missing"), "{detail}");
}

#[test]
fn doctor_names_a_forwarder_that_fails_and_counts_its_dead_letters() {
    let moto = Moto::start();
    deploy(&moto, "eks-janitor", json!({"OtherRegions": "us-east-1,us-east-2", "ForwarderPrefix": "janitor"}));
    moto.python(
        r#"
import time
boto3.resource("sqs", region_name="us-east-1").create_queue(QueueName="janitor-dead-letters").send_message(MessageBody="{}")
rule = [{"Name": "RuleName", "Value": "janitor-eks"}]
failures = [{"MetricName": "FailedInvocations", "Dimensions": rule, "Value": n, "Timestamp": int(time.time()) - ago} for n, ago in [(3, 600), (50, 100000)]]
boto3.client("cloudwatch", region_name="us-east-1").put_metric_data(Namespace="AWS/Events", MetricData=failures)"#,
    );
    let said = run(&moto, &["doctor"]).words(1);
    for part in [
        "PROBLEM deliveries in us-east-1: in the last 24 hours janitor-eks failed 3 times",
        "PROBLEM dead-letters in us-east-1: 1 in the forwarder's queue",
        "ok deliveries in us-east-2",
        "warning dead-letters in us-east-2: no queue",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
}

const NAMED_TABLE: &str = r#"
table = boto3.resource("dynamodb").create_table(
    TableName="eks-janitor-jobs", BillingMode="PAY_PER_REQUEST",
    KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
    AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")])
"#;

#[test]
fn an_organisations_member_is_found_under_the_name_that_stacksets_gave_it() {
    let moto = Moto::start();
    moto.python(NAMED_TABLE);
    run(&moto, &["doctor"]).assert_fails("no janitor is deployed", "--deployment");
    let hub = json!({"HubBusArn": "arn:aws:events:eu-west-1:999999999999:event-bus/eks-janitor-hub"});
    deploy(&moto, "StackSet-eks-janitor-member-5e1f", hub);
    moto.python(START_TRAIL);
    let said = run(&moto, &["doctor"]).words(0);
    assert!(said.starts_with("StackSet-eks-janitor-member-5e1f (eu-west-1, fix mode): healthy"), "{said}");
}

#[test]
fn the_terraform_module_is_found_by_the_record_in_its_table() {
    let moto = Moto::start();
    // The stack only supplies resources and their names. The command is not told of it.
    deploy(&moto, "parts", json!({"TableName": "eks-janitor-jobs", "Rules": "default|requests"}));
    moto.python(&format!(
        r#"{NAMED_TABLE}{START_TRAIL}
outputs = boto3.resource("cloudformation").Stack("parts").outputs
table.put_item(Item={{"pk": "deployment", "sk": "-"}} | {{it["OutputKey"]: it["OutputValue"] for it in outputs}})"#
    ));
    let said = run(&moto, &["doctor"]).words(0);
    assert!(said.starts_with("eks-janitor (eu-west-1, fix mode)") && said.contains("1 rule is enabled"), "{said}");
    assert!(!said.contains("stack:"), "{said}");
    assert!(run(&moto, &["history"]).words(0).starts_with("Nothing like that"));
    assert!(run(&moto, &["request", "--cluster", "shop"]).words(0).starts_with("Sent request"));
}
