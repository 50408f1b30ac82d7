//! What a deployed janitor has on record binds the command, from whichever region it covers this one.

use chrono::Utc;
use janitor_aws::DynamoStore;
use janitor_core::model::ClusterRecord;
use janitor_core::ports::{Saved, Store};
use janitor_core::target::Target;
use janitor_tests::{Moto, REGION};
use serde_json::json;

use super::run;

/// A janitor as the Terraform module deploys it, in another region, and the group that a deleted cluster left in this.
const ACCOUNT: &str = r#"
table = boto3.resource("dynamodb", region_name="us-east-1").create_table(
    TableName="eks-janitor-jobs", BillingMode="PAY_PER_REQUEST",
    KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
    AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")])
boto3.client("iam").create_role(RoleName="eks-janitor-SweeperRole", AssumeRolePolicyDocument="{}")
unused = ["TopicArn", "SweeperDeadLetterQueueUrl", "IntakeDeadLetterQueueUrl", "IntakeFunctionArn", "Mode"]
outputs = {"TableName": table.name, "OtherRegions": "eu-west-1", "ClusterNamePattern": "prod,shop"}
outputs |= {"StackNamePattern": "*", "RoleNamePattern": "eksctl-*"}
table.put_item(Item={"pk": "deployment", "sk": "-", **outputs, **dict.fromkeys(unused, "-")})
vpc = boto3.resource("ec2").create_vpc(CidrBlock="10.0.0.0/16")
for name in ("prod", "shop", "test"):
    group = vpc.create_security_group(GroupName=f"eks-cluster-sg-{name}-1", Description="EKS")
    group.create_tags(Tags=[{"Key": "aws:eks:cluster-name", "Value": name}])
print(vpc.id)
"#;

#[tokio::test]
async fn a_keep_tag_on_record_holds_and_a_pattern_binds_what_nobody_named() {
    let (moto, now) = (Moto::start(), Utc::now());
    let vpc = moto.python(ACCOUNT);
    let target = Target::DeletedCluster(ClusterRecord {
        name: "prod".into(),
        vpc: vpc.into(),
        keep: true,
        ..ClusterRecord::default()
    });
    let job = json!({
        "version": 2, "key": target.key(REGION), "region": REGION, "target": target, "dry_run": false, "revision": 1,
        "generation": 1, "open": false, "opened_at": now, "updated_at": now, "requests": [], "answered": [], "work": {},
    });
    let store = DynamoStore::new(&moto.aws().in_region("us-east-1"), "eks-janitor-jobs");
    assert_eq!(store.save(&serde_json::from_value(job).unwrap()).await, Ok(Saved::Yes));

    let fixed = run(&moto, &["fix", "--all", "--yes", "--json"]);
    let reports = &fixed.json(1)["reports"];
    let removed = [0, 1, 2].map(|n| (reports[n]["cluster"].as_str(), reports[n]["counts"]["removed"].as_u64()));
    assert_eq!(removed, [(Some("prod"), Some(0)), (Some("shop"), Some(1)), (Some("test"), Some(0))], "{reports}");
    let fixed = run(&moto, &["fix", "--cluster", "test", "--yes"]);
    assert_eq!(fixed.stderr.matches("patterns exclude").count(), 1, "{}", fixed.stderr);
}
