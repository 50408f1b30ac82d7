"""Parts of stories that several groups of cases share."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Generator
from pathlib import Path

from . import terraform
from .account import Thing
from .builders import Balancer, Case, Cluster, Network
from .stacks import Stack
from .story import Deletion, Run

HOUR, DAY = 3600, 86400
STILL_UP = ("still up", "still running", "still billed", "was not deleted")
IN_KUBERNETES = ("Kubernetes", "kubectl", "drain")
TERRAFORM_DESTROY = ["guard", "--", "terraform", "destroy", "-auto-approve"]


def quick_cluster(c: Case, name: str, net: Network) -> Cluster:
    cluster = c.cluster(name, net)
    cluster.thing["deletion_s"] = 60
    return cluster


def dead_cluster(c: Case, name: str, net: Network) -> Cluster:
    """It went long ago, and left EKS's own group."""
    cluster = c.cluster(name, net)
    c.a.drop(cluster.thing, *c.a.children("eni", cluster.thing))
    return cluster


def database_rule(c: Case, net: Network, names: Thing) -> Thing:
    database = c.group(net, "shared-postgres")
    c.database(net, [database])
    return c.rule(database, names, 5432)


def wrapped(c: Case, start: Callable[[], None]) -> Deletion:
    """The deletion that `start` would begin, to be wrapped by one `Run` instead."""
    found, begin = [], c.begin
    c.begin = found.append
    start()
    c.begin = begin
    return found[0]


def wrapped_destroy(c: Case, *waves: list[Thing], patience_s: float = 900) -> Deletion:
    return wrapped(c, lambda: c.terraform_destroy(*waves, patience_s=patience_s))


def exits(status: int, after_s: float) -> Deletion:
    def run() -> Generator[float, None, int]:
        yield after_s
        return status

    return run


def guard(cluster: str, *flags: str) -> list[str]:
    return ["guard", "--cluster", cluster, *flags, "--", "destroy"]


def failed_long_ago(c: Case, stack: Stack, logical: str, reason: str, ago_s: float) -> None:
    """It failed on that resource, and never came to the later waves. No event is sent."""
    then = c.clock.now() - ago_s
    stack.update(StackStatus="DELETE_FAILED", DeletionTime=then - 1200, CreationTime=then - 200 * DAY)
    stack.update(StackStatusReason=f"The following resource(s) failed to delete: [{logical}]. ", stops_at_failure=True)
    for resource in stack.resources:
        resource.changed = then - 200 * DAY + 900
        if "createdAt" in resource.thing:
            resource.thing["createdAt"] = then - 200 * DAY + 60
        if resource.logical == logical:
            resource.status, resource.reason, resource.changed = "DELETE_FAILED", reason, then


def put_to_work(c: Case, cluster: Cluster) -> None:
    """Nodes that were launched just now, behind a new balancer that finds them healthy."""
    nodes = [c.karpenter_node(cluster) for _ in range(3)]
    for node in nodes:
        node["LaunchTime"] = c.clock.now() - 600
    c.controller_balancer(cluster.network, cluster.name, targets=nodes)


def must_live(c: Case, cluster: Cluster) -> None:
    c.check(lambda: cluster.thing["status"] == "DELETING" and f"HARM: live cluster {cluster.name} was deleted")


def kept_after_failure(c: Case, ago_s: float) -> Stack:
    """A CDK stack failed on its nodegroup, which a leak holds. Its owner kept the cluster, which is busy today."""
    net = c.network()
    control = c.group(net, "Shop-ControlPlaneSecurityGroup")
    cluster = c.cluster("shop", net, [control])
    groups = [cluster.group]
    nodegroup, node = c.managed_nodegroup(cluster, "system", groups, ssh=True)
    c.a.drop(node, *(e for e in c.a.all("eni") if e.get("Attachment", {}).get("InstanceId") == node.id))
    issue = {
        "code": "Ec2SecurityGroupDeletionFailure",
        "message": "DependencyViolation - resource has a dependent object",
    }
    nodegroup.update(status="DELETE_FAILED", health={"issues": [issue | {"resourceIds": [groups[-1].id]}]})
    c.may_remove(c.cni_interface(net.subnets[0], [groups[-1]], cluster="shop", age_s=int(ago_s) + DAY))
    stack = c.cdk_stack(
        "Shop", {"Nodegroup": nodegroup}, {"Cluster": cluster.thing}, {"ControlPlaneSecurityGroup": control}
    )
    failed_long_ago(c, stack, "Nodegroup", "Nodegroup system failed to stabilize: Internal Failure", ago_s)
    put_to_work(c, cluster)
    must_live(c, cluster)
    return stack


def printed_commands(text: str) -> list[list[str]]:
    return [
        shlex.split(line)
        for line in re.findall(r"(?m)^\s*(?:\d+  |to restore: )?((?:aws|eks-janitor|eksctl) [a-z].*--.*)$", text)
    ]


def fails_in_kubernetes(c: Case, *deleted: Thing, after_s: float = 30) -> Deletion:
    """Deletes what does not depend on the Kubernetes objects, and exits 1 with no refusal from AWS."""

    def run() -> Generator[float, None, int]:
        for thing in deleted:
            c.a.try_delete(thing, "terraform")
            while not thing.gone:
                yield 5
        yield after_s
        return 1

    return run


def stuck_terraform(c: Case) -> tuple[Network, Thing]:
    """The cluster went, and the destroy gave up on its subnets, gateway and node group. Returns the network and
    group."""
    cluster, nodes = c.terraform_cluster("shop")
    net = cluster.network
    c.must_remove(*c.classic_balancer(net, "shop").parts, *c.guardduty(net), c.rule(net.default_group, nodes))
    c.may_remove(cluster.group)
    c.terraform_destroy([cluster.thing], [nodes, *net.subnets, net.attachment])
    return net, nodes


def way_is_clear(c: Case, *waves: list[Thing]) -> None:
    """At the end, AWS refuses none of these."""
    things = [thing for wave in waves for thing in wave]
    c.check(lambda: next((f"{it.id} is still held" for it in things if c.a.try_delete(it, "terraform")), None))


def fix_from(text: str, *statuses: int) -> Run:
    return Run(["fix", "--from-error", "-", "--yes"], statuses, stdin=text)


def drop_node(c: Case, node: Thing) -> None:
    c.a.drop(node, *(e for e in c.a.all("eni") if e.get("Attachment", {}).get("InstanceId") == node.id))


def rename_balancer(c: Case, made: Balancer, name: str) -> None:
    balancer, path = made.thing, f"app/{name}/50dc6c495c0c9188"
    del c.a.things["balancer"][balancer.id]
    balancer.id = c.a.arn("elasticloadbalancing", f"loadbalancer/{path}")
    c.a.things["balancer"][balancer.id] = balancer
    balancer.update(LoadBalancerArn=balancer.id, LoadBalancerName=name)
    made.target_groups[0]["LoadBalancerArns"] = [balancer.id]
    for interface in c.a.children("eni", balancer):
        interface["Description"] = f"ELB {path}"


def pod_target(address: str, health: str) -> Thing:
    """A target of type ip."""
    return Thing("pod", address, None, {"State": {"Name": "running"}, "health": health})


def nat_gateway(c: Case, net: Network, tags: dict[str, str] | None = None) -> Thing:
    id = c.a.new_id("nat")
    gateway = c.a.add("nat", id, tags, NatGatewayId=id, VpcId=net.vpc.id, SubnetId=net.subnets[0].id, State="available")
    description = f"Interface for NAT Gateway {id}"
    c.service_interface(net.subnets[0], [], description, "036872051663", InterfaceType="nat_gateway").parent = gateway
    return gateway


def events_come_late(c: Case, seconds: float, is_late: Callable[[dict], bool] = lambda event: True) -> None:
    deliver = c.a.on_event
    c.a.on_event = lambda event: c.after(seconds, lambda: deliver(event)) if is_late(event) else deliver(event)


def failed_nodegroup_that_serves(c: Case, cluster: Cluster, ago_s: float) -> Thing:
    """EKS could not evict its pods, and so left its nodes running. They are all that the balancer has."""
    nodegroup, node = c.managed_nodegroup(cluster, "workers", [cluster.group])
    issue = {"code": "PodEvictionFailure", "message": "Reached max retries while trying to evict pods from nodes"}
    nodegroup.update(status="DELETE_FAILED", health={"issues": [issue | {"resourceIds": [node.id]}]})
    nodegroup.update(createdAt=c.clock.now() - 200 * DAY, modifiedAt=c.clock.now() - ago_s)
    c.controller_balancer(cluster.network, cluster.name, targets=[node])
    c.check(lambda: nodegroup["status"] != "DELETE_FAILED" and "HARM: nodes that served were set to be terminated")
    return nodegroup


def other_teams_jobs(c: Case, net: Network) -> Thing:
    """Their own subnet, a database, and the rule that lets in their Fargate jobs, of which none runs just now."""
    id = c.a.new_id("subnet")
    subnet = c.a.add("subnet", id, SubnetId=id, VpcId=net.vpc.id, OwnerId=net.vpc["OwnerId"])
    database, jobs = c.group(net, "billing-postgres"), c.group(net, "billing-nightly-jobs")
    c.service_interface(subnet, [database], "RDSNetworkInterface", "amazon-rds")
    return c.rule(database, jobs, 5432)


def live_lines(script: Run) -> list[str]:
    return [it for it in script.output.splitlines() if it.startswith(("aws ", "eks-janitor ", "eksctl "))]


def large_log(c: Case, filler: str, seconds: int) -> None:
    """Just under 64 MiB, with the error last, in a container of 512 MB."""
    net = c.network()
    c.must_tell(c.classic_balancer(net, dead_cluster(c, "shop", net).name).thing)
    file = Path(tempfile.gettempdir()) / f"eks-janitor-large-{os.getpid()}.log"

    def write(_: Path) -> int:
        return file.write_text(
            filler * (((64 << 20) - 4096) // len(filler.encode())) + terraform.refusal(net.subnets[0])
        )

    # The clock of the process runs ten times too fast, and `times` counts real seconds of CPU.
    shell = f'(ulimit -d {512 << 10} -t {seconds}; exec "$@"); status=$?; times; rm {file}; exit $status'
    c.operator_does(Run(["explain", "--from-error", str(file)], (1,), before=write, shell=shell), limit_s=seconds * 50)


def pasted(c: Case, command: str, text: str, *statuses: int, after_s: float = 60) -> None:
    flags = ["--yes"] if command == "fix" else []
    c.operator_does(Run([command, "--from-error", "-", *flags], statuses, stdin=text), after_s=after_s)


def eksctl_log(*lines: str, error: str = "") -> str:
    text = "".join(f"2026-03-04 09:31:40 {it}\n" for it in ('[\u2139]  deleting EKS cluster "shop"', *lines))
    return text + (f"Error: {error}\n" if error else "")


def waited_for(stack: Stack) -> str:
    return f'[\u2139]  waiting for CloudFormation stack "{stack["StackName"]}"'


def protected_stacks(c: Case) -> Stack:
    cluster, stack = c.eksctl_cluster("shop")
    workers = c.eksctl_managed_nodegroup(cluster, "workers")
    stack["EnableTerminationProtection"] = workers.stack["EnableTerminationProtection"] = True
    c.must_tell_one_of("termination protection", "termination-protection")
    return workers.stack


def rolled_back(c: Case) -> Stack:
    stack = c.stack("eksctl-shop-cluster", tags={"alpha.eksctl.io/cluster-name": "shop"})
    stack["StackStatus"] = "ROLLBACK_COMPLETE"
    c.must_tell("eksctl-shop-cluster")
    c.must_tell_one_of("delete-stack", "--force")
    return stack


def nodegroup_that_never_ends(c: Case) -> tuple[Stack, Thing]:
    cluster, stack = c.eksctl_cluster("shop")
    workers = c.eksctl_managed_nodegroup(cluster, "workers")
    nodegroup = workers.stack.resources[0].thing
    c.a.drop(
        workers.node, *(it for it in c.a.all("eni") if it.get("Attachment", {}).get("InstanceId") == workers.node.id)
    )
    scaling = c.a.add("asg", "eks-workers-1a2b")
    nodegroup["resources"]["autoScalingGroups"] = [{"name": scaling.id}]
    nodegroup["status"] = "DELETING"  # The rig then starts nothing that would end it.
    c.must_tell(scaling.id)
    c.eksctl_delete(workers.stack, stack)
    return workers.stack, scaling
