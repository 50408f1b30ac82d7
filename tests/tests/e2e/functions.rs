//! Both functions, started through the Lambda Runtime API.

use janitor_tests::{ACCOUNT, Lambda, repository};
use serde_json::{Value, json};

use crate::plumbing::{Plumbing, TABLE, batch};

fn sample(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(repository(&format!("tests/events/{name}.json"))).unwrap()).unwrap()
}

const LEAK_AND_BYSTANDERS: &str = r#"
ec2 = boto3.resource("ec2")
vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")
subnet = vpc.create_subnet(CidrBlock="10.0.1.0/24")
ended, running = subnet.create_instances(ImageId="ami-12345678", MinCount=2, MaxCount=2)
ended.terminate()
descriptions = [f"aws-K8S-{ended.id}", f"aws-K8S-{running.id}", "licence server"]
print(vpc.id, *(subnet.create_network_interface(Description=it).id for it in descriptions))
"#;

#[test]
fn delete_cluster_leads_to_the_removal_of_its_leak_and_of_nothing_else() {
    let plumbing = Plumbing::create();
    let made = plumbing.moto.python(LEAK_AND_BYSTANDERS);
    let [vpc, leak, of_a_live_node, of_a_person] = made.split(' ').collect::<Vec<_>>()[..] else { panic!("{made}") };
    let (intake, sweeper) = (plumbing.start("intake"), plumbing.start("sweeper"));
    let mut event = sample("delete-cluster");
    event["detail"]["responseElements"]["cluster"]["resourcesVpcConfig"]["vpcId"] = vpc.into();

    intake.invoke(&event).unwrap();
    // One look removes, and the next finds nothing left and closes the job.
    for _ in 0..2 {
        assert_eq!(sweeper.invoke(&batch(&plumbing.take("messages", 10))), Ok(json!({"batchItemFailures": []})));
    }

    let left = plumbing.moto.python("print([it.id for it in boto3.resource('ec2').network_interfaces.all()])");
    assert!(!left.contains(leak) && left.contains(of_a_live_node) && left.contains(of_a_person), "{left}");
    let notices = plumbing.take("notices", 5);
    assert!(notices.len() == 1 && notices[0].contains(leak), "{notices:?}");
    let finished: Value = serde_json::from_str(&plumbing.take("events", 5)[0]).unwrap();
    assert_eq!(
        (&finished["detail"]["outcome"], &finished["detail"]["items"][0]["id"]),
        (&json!("resolved"), &json!(leak))
    );
    let log = sweeper.log();
    assert!(log.iter().any(|line| line["id"] == leak && line["span"]["target"] == "cluster shop"), "{log:?}");
    assert!(log.iter().any(|line| line["Removed"] == 1 && line["Kind"] == "interface"), "{log:?}");
}

#[test]
fn every_sample_event_is_understood() {
    let plumbing = Plumbing::create();
    let intake = plumbing.start("intake");
    let no_stack = json!({"ignored": "stack eksctl-shop-nodegroup-workers does not exist"});
    let mut kinds = Vec::new();
    for file in std::fs::read_dir(repository("tests/events")).unwrap() {
        let name = file.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned();
        let reply = intake.invoke(&sample(&name)).unwrap();
        match name.as_str() {
            "stack-delete-failed" | "resource-delete-in-progress" => assert_eq!(reply, no_stack),
            "patrol" => assert_eq!(reply, json!({"targets": []})),
            _ => kinds.push(reply["targets"][0]["kind"].as_str().expect(&name).to_owned()),
        }
    }
    kinds.sort();
    let expected = [
        "bad-request",
        "cluster",
        "deleted-cluster",
        "gateway",
        "nodegroup",
        "refused-cluster",
        "security-group",
        "subnet",
        "vpc",
    ];
    assert_eq!(kinds, expected);
}

#[test]
fn a_bad_event_is_logged_with_its_cause_and_not_retried() {
    let plumbing = Plumbing::create();
    let intake = plumbing.start("intake");
    let with = |key: &str, value: Value| {
        let mut event = sample("delete-cluster");
        event[key] = value;
        event
    };
    for (event, cause) in [
        (json!(null), "not an EventBridge event"),
        (json!({"source": "aws.eks"}), "not an EventBridge event"),
        (with("source", json!("aws.s3")), "is no trigger"),
        (with("region", json!("us-east-1")), "is not covered"),
        (with("account", json!("999999999999")), "is not this one"),
        (with("detail", json!("text")), "malformed"),
        (with("detail", json!({"eventName": "DeleteCluster"})), "names no cluster"),
    ] {
        let reply = intake.invoke(&event).unwrap();
        assert!(reply["ignored"].as_str().unwrap().contains(cause), "{reply}");
        assert_eq!(intake.log().last().unwrap()["cause"], reply["ignored"]);
    }
    assert_eq!(plumbing.take("messages", 0), [""; 0]);
}

#[test]
fn one_bad_message_does_not_fail_its_batch() {
    let plumbing = Plumbing::create();
    let (intake, sweeper) = (plumbing.start("intake"), plumbing.start("sweeper"));
    intake.invoke(&sample("request-dry-run")).unwrap();
    let bodies = ["{".into(), r#"{"version": 2}"#.into(), plumbing.take("messages", 10).remove(0)];

    // Only the newer release's message is worth delivering again.
    assert_eq!(sweeper.invoke(&batch(&bodies)), Ok(json!({"batchItemFailures": [{"itemIdentifier": "1"}]})));
    assert!(plumbing.take("notices", 5)[0].contains("stack eksctl-shop-nodegroup-workers does not exist"));
    assert_eq!(sweeper.invoke(&json!("no batch")), Ok(json!({"batchItemFailures": []})));
}

#[test]
fn what_cannot_reach_the_table_is_delivered_again() {
    let plumbing = Plumbing::create();
    let (intake, sweeper) = (plumbing.start("intake"), plumbing.start("sweeper"));
    intake.invoke(&sample("request")).unwrap();
    plumbing.moto.python("boto3.client('dynamodb').delete_table(TableName='jobs')");

    assert!(intake.invoke(&sample("request")).unwrap_err().to_string().contains("dynamodb:GetItem"));
    let reply = sweeper.invoke(&batch(&plumbing.take("messages", 10)));
    assert_eq!(reply, Ok(json!({"batchItemFailures": [{"itemIdentifier": "0"}]})));
    assert!(sweeper.log().iter().any(|line| line["LookFailed"] == 1));
}

/// A chat topic that feeds the queue `chat`, and a subscriber of the own topic who wants only this account's refusals.
const SUBSCRIBE: &str = r#"
sqs, sns = boto3.resource("sqs"), boto3.resource("sns")
wanted = {"outcome": ["refused"], "account": ["123456789012"], "region": ["eu-west-1"], "needsPerson": ["true"]}
for topic, queue, more in [("chat", "chat", {}), ("notices", "refusals", {"FilterPolicy": json.dumps(wanted)})]:
    arn = sqs.create_queue(QueueName=queue).attributes["QueueArn"]
    sns.create_topic(Name=topic).subscribe(Protocol="sqs", Endpoint=arn, Attributes={"RawMessageDelivery": "true", **more})
print(sqs.get_queue_by_name(QueueName="messages").url)
"#;

#[test]
fn a_notice_reaches_chat_in_its_format_and_a_missing_hub_is_counted() {
    let plumbing = Plumbing::create();
    let topic = |name: &str| format!("arn:aws:sns:eu-west-1:{ACCOUNT}:{name}");
    let mut environment = plumbing.moto.environment();
    environment.extend([
        ("JANITOR_QUEUE_URL", plumbing.moto.python(SUBSCRIBE)),
        ("JANITOR_TOPIC_ARN", topic("notices")),
        ("JANITOR_CHAT_TOPIC_ARN", topic("chat")),
        ("JANITOR_HUB_TOPIC_ARN", topic("missing")),
    ]);
    let fixed = [
        ("JANITOR_TABLE", TABLE),
        ("JANITOR_ACCOUNT", ACCOUNT),
        ("JANITOR_DEPLOYMENT", "eks-janitor"),
        ("JANITOR_MODE", "report"),
        ("JANITOR_STACK_NAME_PATTERN", "*"),
        ("JANITOR_CLUSTER_NAME_PATTERN", "*"),
        ("JANITOR_RETRY", "true"),
        ("JANITOR_ROLE_NAME_PATTERN", "*"),
        ("JANITOR_TERMINATE_ORPHAN_NODES", "false"),
        ("JANITOR_REMOVE_UNOWNED_INTERFACES", "false"),
        ("JANITOR_CHAT_NOTICES", "needs-person"),
    ];
    environment.extend(fixed.map(|(name, value)| (name, value.to_owned())));
    let sweeper = Lambda::start("sweeper", &environment);

    plumbing.start("intake").invoke(&sample("request-dry-run")).unwrap();
    assert_eq!(sweeper.invoke(&batch(&plumbing.take("messages", 10))), Ok(json!({"batchItemFailures": []})));

    let text = plumbing.take("refusals", 5).remove(0);
    assert!(text.contains("eksctl-shop-nodegroup-workers") && !text.starts_with('{'), "{text}");
    let chat: Value = serde_json::from_str(&plumbing.take("chat", 5)[0]).unwrap();
    assert_eq!(chat["content"]["title"], format!("eks-janitor: refused in {ACCOUNT}, eu-west-1"));
    assert_eq!(sweeper.log().iter().filter(|line| line["NoticeFailed"] == 1).count(), 1);
}
