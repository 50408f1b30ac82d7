//! The table, queue and topic of a deployment, made in moto.

use janitor_tests::{ACCOUNT, Lambda, Moto};
use serde_json::{Value, json};

pub const TABLE: &str = "jobs";

const CREATE: &str = r#"
boto3.client("dynamodb").create_table(
    TableName="jobs", BillingMode="PAY_PER_REQUEST",
    KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
    AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")])
sqs, sns, events = boto3.client("sqs"), boto3.client("sns"), boto3.client("events")
urls = {name: sqs.create_queue(QueueName=name)["QueueUrl"] for name in ("messages", "notices", "events")}
arn = lambda name: sqs.get_queue_attributes(QueueUrl=urls[name], AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
topic = sns.create_topic(Name="notices")["TopicArn"]
sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn("notices"), Attributes={"RawMessageDelivery": "true"})
events.put_rule(Name="finished", EventPattern=json.dumps({"source": ["eks-janitor"], "detail-type": ["Cleanup Finished"]}))
events.put_targets(Rule="finished", Targets=[{"Id": "queue", "Arn": arn("events")}])
print(urls["messages"], topic)
"#;

pub struct Plumbing {
    pub moto: Moto,
    environment: Vec<(&'static str, String)>,
}

impl Plumbing {
    pub fn create() -> Self {
        let moto = Moto::start();
        let made = moto.python(CREATE);
        let (queue, topic) = made.split_once(' ').unwrap();
        let own = [
            ("JANITOR_TABLE", TABLE),
            ("JANITOR_QUEUE_URL", queue),
            ("JANITOR_TOPIC_ARN", topic),
            ("JANITOR_ACCOUNT", ACCOUNT),
            ("JANITOR_REGIONS", ""),
            ("JANITOR_SWEEPER_ROLE", "sweeper"),
            ("JANITOR_DEPLOYMENT", "eks-janitor"),
            ("JANITOR_MODE", "fix"),
            ("JANITOR_STACK_NAME_PATTERN", "*"),
            ("JANITOR_CLUSTER_NAME_PATTERN", "*"),
            ("JANITOR_RETRY", "true"),
            ("JANITOR_ROLE_NAME_PATTERN", "eksctl-*"),
            ("JANITOR_TERMINATE_ORPHAN_NODES", "false"),
            ("JANITOR_REMOVE_UNOWNED_INTERFACES", "false"),
        ];
        let environment = moto.environment().into_iter().chain(own.map(|(name, value)| (name, value.into()))).collect();
        Self { moto, environment }
    }

    pub fn start(&self, function: &str) -> Lambda {
        Lambda::start(function, &self.environment)
    }

    /// Takes the bodies out of `messages`, `notices` or `events`, waiting up to `seconds` for the first.
    pub fn take(&self, queue: &str, seconds: u32) -> Vec<String> {
        let script = format!(
            r#"
queue = boto3.resource("sqs").get_queue_by_name(QueueName="{queue}")
messages = queue.receive_messages(MaxNumberOfMessages=10, WaitTimeSeconds={seconds})
print(json.dumps([message.body for message in messages]))
for message in messages: message.delete()"#
        );
        serde_json::from_str(&self.moto.python(&script)).unwrap()
    }
}

/// An SQS event whose message ids are the positions of `bodies`.
pub fn batch(bodies: &[String]) -> Value {
    let record =
        |(position, body): (usize, _)| json!({"messageId": position.to_string(), "receiptHandle": "-", "body": body});
    json!({"Records": bodies.iter().enumerate().map(record).collect::<Vec<_>>()})
}
