//! Two things about a stuck deletion that the acceptance rig cannot show: the terminal, and the SDK's own retries.

use janitor_tests::Moto;
use serde_json::json;

use super::{leaks, run};

/// A stack whose deletion has failed on a leak in its group. Prints the stack's id and the leak's.
const FAILED_STACK: &str = r#"
subnet = boto3.resource("ec2").create_vpc(CidrBlock="10.0.0.0/16").create_subnet(CidrBlock="10.0.1.0/24")
group = {"Type": "AWS::EC2::SecurityGroup", "Properties": {"GroupDescription": "nodes", "VpcId": subnet.vpc_id}}
stack = boto3.resource("cloudformation").create_stack(StackName="nodes", TemplateBody=json.dumps({"Resources": {"Group": group}}))
leak = subnet.create_network_interface(Description="aws-K8S-i-0123456789abcdef0", Groups=[stack.Resource("Group").physical_resource_id])
made = stack.stack_id, leak.id
stack.delete()
print(*made)
"#;

#[test]
fn a_refused_subnet_is_freed_from_its_error_with_the_yes_typed_on_the_terminal() {
    const PIPED_AT_A_TERMINAL: &str = r#"
import os, pty
try:
    boto3.client("ec2").delete_subnet(SubnetId=subnet)
except Exception as error:
    refusal = str(error)
pid, terminal = pty.fork()
if pid == 0:
    os.execv("/bin/sh", ["sh", "-c", 'echo "$1" | "$0" fix --from-error -', janitor, refusal])
screen = b""
for awaited, typed in [(b"[y/N]", b"y\n"), (b"things removed", b"")]:
    while awaited not in screen:
        screen += os.read(terminal, 1000)
    os.write(terminal, typed)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
boto3.client("ec2").delete_subnet(SubnetId=subnet)
"#;
    let moto = Moto::start();
    let (subnet, _) = leaks(&moto);
    let janitor = janitor_tests::binary("eks-janitor");
    assert_eq!(moto.python(&format!("subnet, janitor = {subnet:?}, {janitor:?}{PIPED_AT_A_TERMINAL}")), "0");
    assert_eq!(moto.deletions(), [&["DeleteSubnet"][..], &["DeleteNetworkInterface"; 6], &["DeleteSubnet"]].concat());
}

#[test]
fn a_removal_that_met_a_server_error_is_not_tried_again_by_the_sdk_and_stays_on_record() {
    let moto = Moto::start();
    let made = moto.python(FAILED_STACK);
    let (stack, leak) = made.split_once(' ').unwrap();
    moto.set("faults", &json!({"DeleteNetworkInterface": [500, 503]}));
    let fixed = run(&moto, &["fix", "--stack", stack, "--yes", "--no-retry", "--json"]).json(1);
    assert_eq!([&fixed["reports"][0]["items"][0]["id"], &fixed["reports"][0]["items"][0]["status"]], [leak, "removed"]);
    assert_eq!(moto.deletions(), ["DeleteStack", "DeleteNetworkInterface"]);
    assert_eq!(run(&moto, &["history", leak, "--json"]).json(0)["jobs"][0]["changes"][0]["confirmed"], false);
}
