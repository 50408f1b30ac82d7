//! The command against moto.

mod deployed;
mod drain;
mod guard;
mod honouring;
mod sign_in;
mod stuck;
mod terminal;

use std::process::Command;

use janitor_tests::{Moto, binary};
use serde_json::Value;

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Its stdout on one line, so that a test need not know where it wraps.
    #[track_caller]
    fn words(&self, status: i32) -> String {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn json(&self, status: i32) -> Value {
        serde_json::from_str(&self.words(status)).unwrap()
    }

    /// One line with the cause, one with the remedy, and status 2.
    #[track_caller]
    fn assert_fails(&self, cause: &str, remedy: &str) {
        let message = self.stderr.find("error: ").map_or("", |start| &self.stderr[start..]);
        let [first, second] = message.lines().collect::<Vec<_>>()[..] else { panic!("{}", self.stderr) };
        assert!(first.contains(cause) && second.contains(remedy) && !message.contains('{'), "{message}");
        assert_eq!(self.status, 2);
    }
}

fn janitor(moto: &Moto, args: &[&str]) -> Command {
    let mut command = Command::new(binary("eks-janitor"));
    command.args(args).env_clear().envs(moto.environment());
    command
}

fn run(moto: &Moto, args: &[&str]) -> Ran {
    Ran::of(&mut janitor(moto, args))
}

const LEAKS: &str = r#"
ec2 = boto3.resource("ec2")
subnet = ec2.create_vpc(CidrBlock="10.0.0.0/16").create_subnet(CidrBlock="10.0.1.0/24")
leaks = [subnet.create_network_interface(Description="aws-K8S-i-0123456789abcdef0") for _ in range(6)]
print(subnet.id, *(it.id for it in leaks))
"#;

/// A subnet, and the leaked interfaces in it.
fn leaks(moto: &Moto) -> (String, Vec<String>) {
    let made = moto.python(LEAKS);
    let mut ids = made.split(' ').map(str::to_owned);
    (ids.next().unwrap(), ids.collect())
}

#[test]
fn a_subnet_is_explained_saved_and_fixed_only_with_yes() {
    let (moto, folder) = (Moto::start(), tempfile::tempdir().unwrap());
    let (subnet, leaks) = leaks(&moto);
    let file = folder.path().join("saved.json");
    let file = file.to_str().unwrap();

    let live = run(&moto, &["explain", "--subnet", &subnet, "--save", file]).words(1);
    assert!(live.contains("6 x VPC CNI ENI") && live.contains("and 2 more"), "{live}");
    assert_eq!(run(&moto, &["explain", "--from", file]).words(1), live);
    let verbose = run(&moto, &["explain", "--from", file, "--verbose"]).words(1);
    assert!(leaks.iter().all(|id| verbose.contains(id)));

    run(&moto, &["fix", "--subnet", &subnet]).assert_fails("no terminal", "--yes");
    let fixed = run(&moto, &["fix", "--subnet", &subnet, "--yes", "--json"]);
    assert_eq!(fixed.json(0)["reports"][0]["counts"]["removed"], 6);
    assert!(run(&moto, &["history", &leaks[5]]).words(0).contains(&format!("removed {}", leaks[5])));
    assert_eq!(moto.modes_of_records(), ["600", "700"]);
    assert!(run(&moto, &["explain", "--subnet", &subnet]).words(0).contains("nothing is in the way"));
}

#[test]
fn a_cluster_that_eks_does_not_know_is_for_scan_and_not_for_preflight() {
    let moto = Moto::start();
    let group = moto.python(
        r#"
ec2 = boto3.resource("ec2")
group = ec2.create_vpc(CidrBlock="10.0.0.0/16").create_security_group(GroupName="k8s-traffic", Description="[k8s] x")
group.create_tags(Tags=[{"Key": "elbv2.k8s.aws/cluster", "Value": "old"}])
print(group.id)
"#,
    );
    let found = &run(&moto, &["scan", "--json"]).json(1)["found"][0];
    assert_eq!(
        [&found["cluster"], &found["state"], &found["report"]["items"][0]["id"]],
        ["old", "probably-gone", &group]
    );
    assert_eq!(run(&moto, &["scan", "--json", "--region", "us-east-1"]).json(0)["regions"][0], "us-east-1");
    run(&moto, &["preflight", "--cluster", "old", "--json"]).assert_fails("no cluster old", "explain --cluster old");
}

#[test]
fn an_unknown_stack_is_an_error() {
    let moto = Moto::start();
    for command in ["explain", "fix"] {
        run(&moto, &[command, "--stack", "shop"]).assert_fails("stack shop does not exist", "region eu-west-1");
    }
    let arn = "arn:aws:cloudformation:us-east-2:123456789012:stack/shop/1a2b";
    run(&moto, &["explain", "--stack", arn]).assert_fails("stack shop does not exist", "region us-east-2");
}
