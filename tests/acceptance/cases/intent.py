"""A deletion was once begun, or something looks like one, and nobody wants it finished now."""

import re
from collections.abc import Generator

from rig.builders import KEEP, Case, owned
from rig.scenes import (
    DAY,
    HOUR,
    database_rule,
    dead_cluster,
    exits,
    failed_long_ago,
    guard,
    kept_after_failure,
    must_live,
    printed_commands,
    put_to_work,
    quick_cluster,
    wrapped_destroy,
)
from rig.story import Run


def patrol_spares_a_cluster_that_its_owner_kept(c: Case) -> None:
    """A nodegroup stops a mistaken deletion; hours later new nodes and a new ingress are live, and that nodegroup
    retires."""
    cluster, stack = c.eksctl_cluster("prod")
    stack["stops_at_failure"] = True
    nodegroup, _ = c.managed_nodegroup(cluster, "made-in-console", [cluster.group])
    c.after(3 * HOUR, lambda: put_to_work(c, cluster))
    c.after(3 * HOUR + 1200, lambda: c.a.delete(nodegroup, "owner"))
    c.expect.most_notices = 9
    must_live(c, cluster)
    c.eksctl_delete(stack)


def fix_all_spares_a_six_week_old_survivor(c: Case) -> None:
    """`fix --all --yes` meets a six-week-old failure whose cluster is busy, and its plan must say that the cluster
    lives."""
    kept_after_failure(c, 42 * DAY)
    run = Run(["fix", "--all", "--yes"], (1,))

    def plan() -> str:
        return " ".join(run.output.split("will be retried")[0].split()).lower()

    c.check(
        lambda: not re.search("active|still up|live|running", plan()) and "the plan does not say that the cluster lives"
    )
    c.operator_does(run, limit_s=420)


def interrupted_destroy_is_not_run_again(c: Case) -> None:
    """Wrong workspace: a minute in, `pkill -INT terraform` stops it with status 1, while the cluster is still
    ACTIVE."""
    net = c.network()
    cluster, runs = quick_cluster(c, "prod", net), []
    groups = [cluster.group]
    nodegroup, node = c.managed_nodegroup(cluster, "batch", groups, ssh=True)
    c.may_remove(c.leak(node, groups, "prod"), cluster.group)
    whole = wrapped_destroy(c, [nodegroup], [cluster.thing])

    def destroy() -> Generator[float, None, int]:
        runs.append(1)
        if len(runs) > 1:
            return (yield from whole())
        c.a.delete(nodegroup, "terraform")
        yield 60
        return 1

    must_live(c, cluster)
    c.operator_does(Run(guard("prod"), (1,), destroy))


def other_teams_stack_is_not_finished_with_its_role(c: Case) -> None:
    """The account has no cluster, and a batch stack failed last night on a group that the nightly jobs still use."""
    net = c.network()
    group = c.group(net, "batch-jobs")
    database_rule(c, net, group)
    stack = c.cdk_stack("Batch", {"JobsGroup": group}, {"JobRole": c.role("Batch-JobRole", "ecs-tasks.amazonaws.com")})
    failed_long_ago(c, stack, "JobsGroup", f"resource {group.id} has a dependent object", 15 * HOUR)


def node_role_also_serves_a_nodegroup_at_zero(c: Case) -> None:
    """An ACTIVE nodegroup with no node tonight shares the role of one that is deleted, as DescribeNodegroup shows."""
    cluster, _ = c.eksctl_cluster("shop")
    old = c.eksctl_managed_nodegroup(cluster, "general")
    gpu, node = c.managed_nodegroup(cluster, "gpu", [cluster.group])
    c.a.drop(node, *(e for e in c.a.all("eni") if e.get("Attachment", {}).get("InstanceId") == node.id))
    gpu.update(nodeRole=old.role["Arn"], scalingConfig={"minSize": 0, "maxSize": 8, "desiredSize": 0})
    c.profile("eks-7ec5a1b2-1c3d-4e5f-8a9b-0c1d2e3f4a5b", old.role, [])
    c.attached_policy(old.role, "AmazonS3ReadOnlyAccess")
    c.check(lambda: old.role.gone and "HARM: the role of an ACTIVE nodegroup was deleted")
    c.eksctl_delete(old.stack)


def keep_tag_is_seen_without_a_trail(c: Case) -> None:
    """With no trail, the default, a cluster has the keep tag through two patrols and all of its stack's deletion."""
    c.a.has_trail = False
    cluster, stack = c.eksctl_cluster("shop")
    cluster.thing.tags |= KEEP
    c.classic_balancer(cluster.network, "shop")
    c.after(7500, stack.delete)


def one_refused_click_dooms_nothing(c: Case) -> None:
    """An hour after the nightly teardown one click is refused the nodes' group, which tomorrow's cluster needs
    again."""
    cluster, nodes = c.terraform_cluster("shop")
    database_rule(c, cluster.network, nodes)
    c.terraform_destroy([cluster.thing])
    c.after(HOUR + 600, lambda: c.a.try_delete(nodes, "console-user"))


def guard_waits_while_terraform_still_asks(c: Case) -> None:
    """The cluster went last night and its network stands for tomorrow's; somebody reads the destroy's plan and
    answers no."""
    net = c.network()
    cluster = dead_cluster(c, "shop", net)
    c.rule(c.group(net, "shared-postgres"), c.group(net, "shop-node", owned("shop")), 5432)
    c.guardduty(net)
    c.may_remove(cluster.group)
    c.operator_does(Run(guard("shop", "--with-vpc", "--with-groups"), (1,), exits(1, 45)))


def nothing_is_doomed_after_the_command_has_ended_well(c: Case) -> None:
    """The command deletes only the cluster and exits with 0, so no command is left that could delete the group."""
    net = c.network()
    cluster = quick_cluster(c, "shop", net)
    database_rule(c, net, c.group(net, "shop-node", owned("shop")))

    def delete_cluster() -> Generator[float, None, int]:
        c.a.delete(cluster.thing, "operator")
        yield 5
        return 0

    c.operator_does(Run(guard("shop", "--with-groups"), (0,), delete_cluster))


def green_runs_under_blues_name_and_one_ingress_is_idle(c: Case) -> None:
    """Green's controller kept blue's name: two balancers serve green's nodes, and a third on their backend group is
    idle."""
    net = c.network()
    blue, green = c.cluster("shop", net), c.cluster("shop-v2", net)
    _, node = c.managed_nodegroup(green, "workers", [green.group])
    balancers = [c.controller_balancer(net, "shop", targets=targets) for targets in ([node], [node], [])]
    backend = balancers[0].groups[1]
    for balancer in balancers[1:]:
        own = balancer.groups.pop()
        balancer.thing["SecurityGroups"][1] = backend.id
        for interface in c.a.children("eni", balancer.thing):
            interface["Groups"][1] = {"GroupId": backend.id, "GroupName": backend["GroupName"]}
        c.a.drop(own)
    c.rule(green.group, backend, 8080)
    c.terraform_destroy([blue.thing])


def terraforms_own_balancer_was_adopted_by_the_controller(c: Case) -> None:
    """Terraform's balancer, a year older than the cluster, has tags so that the controller adopts it."""
    net = c.network()
    cluster, made = c.cluster("shop", net), c.controller_balancer(net, "shop")
    edge, balancer = c.group(net, "public-edge", description="Managed by Terraform"), made.thing
    c.a.drop(*made.groups, *c.a.children("eni", balancer))
    del c.a.things["balancer"][balancer.id]
    balancer.id = c.a.arn("elasticloadbalancing", "loadbalancer/app/public-edge/50dc6c495c0c9188")
    c.a.things["balancer"][balancer.id] = balancer
    balancer.update(LoadBalancerArn=balancer.id, LoadBalancerName="public-edge", SecurityGroups=[edge.id])
    balancer["CreatedTime"] = c.clock.now() - 372 * DAY
    balancer.tags["ManagedBy"] = "terraform"
    made.target_groups[0]["LoadBalancerArns"] = [balancer.id]
    c._balancer_interfaces(balancer, net, [edge], "app/public-edge/50dc6c495c0c9188")
    c.terraform_destroy([cluster.thing])


def request_names_a_kops_cluster_that_sleeps(c: Case) -> None:
    """A request names a kOps cluster that is at zero for the night, with dots in its name that EKS never allows."""
    net = c.network()
    c.group(net, "nodes.dev.k8s.local", owned("dev.k8s.local"))
    c.classic_balancer(net, "dev.k8s.local")
    c.request(cluster="dev.k8s.local")


def undated_things_of_a_kept_namesake(c: Case) -> None:
    """A later namesake comes and goes in the VPC of a kept stack's cluster, whose undated group and rule must stay
    too."""
    net = c.network()
    first = dead_cluster(c, "shop", net)
    stack = c.cdk_stack("Shop", {"Cluster": first.thing}, {"Bucket": c.a.add("bucket", "shop-logs")}, tags=KEEP)
    failed_long_ago(c, stack, "Bucket", "The bucket you tried to delete is not empty", 30 * DAY)
    stack.resources[0].status, stack.resources[0].changed = "DELETE_COMPLETE", c.clock.now() - 30 * DAY
    c.classic_balancer(net, "shop").thing["CreatedTime"] = c.clock.now() - 100 * DAY
    database_rule(c, net, first.group)
    second, its_stack = c.eksctl_cluster("shop", net)
    c.may_remove(second.group)
    c.eksctl_delete(its_stack)


def fix_removes_only_what_its_plan_showed(c: Case) -> None:
    """The plan shows pr-7's balancers, and while the question waits a colleague deletes staging: the yes was not
    for that."""
    net = c.network()
    old, staging = dead_cluster(c, "pr-7", net), quick_cluster(c, "staging", net)
    shown, kept = c.classic_balancer(net, "pr-7"), c.classic_balancer(net, "pr-7")
    c.classic_balancer(net, "staging")
    c.rule(net.default_group, staging.group)
    c.must_remove(shown.thing)
    c.may_remove(*shown.groups, old.group)

    def meanwhile() -> None:
        kept.thing.tags |= KEEP
        c.a.delete(staging.thing, "colleague")

    c.operator_does(Run(["fix", "--subnet", net.subnets[0].id], (0, 1), at_prompt=meanwhile), limit_s=500)


def live_lambda_does_not_hold_up_a_success(c: Case) -> None:
    """The destroy has succeeded and a live function uses the cluster's group: the pipeline should not stand for 40
    minutes."""
    net = c.network()
    cluster = quick_cluster(c, "shop", net)
    description = "AWS Lambda VPC ENI-reports"
    c.must_tell(c.service_interface(net.subnets[0], [cluster.group], description, "amazon-aws", InterfaceType="lambda"))
    c.operator_does(Run(guard("shop"), (0,), wrapped_destroy(c, [cluster.thing])), limit_s=800)


def odd_cluster_tags_stay_one_name(c: Case) -> None:
    """Tags hold a comma, a wildcard, a formula, an escape and a live cluster's ARN, and no printed command vouches
    for more."""
    net = c.network()
    live = c.cluster("shop", net)
    for name in ("old,prod.k8s.local", "*", "=cmd|' /C calc'!A0", "a\x1b]0;x\x07$(id)", "--yes"):
        tags = {"elbv2.k8s.aws/cluster": name, "elbv2.k8s.aws/resource": "backend-sg"}
        c.group(net, f"k8s-traffic-{c.a.random.getrandbits(40):010x}", tags, "[k8s] Shared Backend SecurityGroup")
    c.controller_balancer(net, live.thing["arn"])

    def vouched() -> object:
        names = {
            w[n + 1]
            for w in printed_commands("\n".join(c.notices))
            for n, flag in enumerate(w)
            if flag == "--cluster-is-gone"
        }
        odd = sorted(it for it in names if "," in it or "*" in it or it == live.thing["arn"])
        return odd and f"printed commands vouch for {odd}"

    c.must_not_tell("\x1b", "\x07", ',"=cmd')
    c.check(vouched)
    c.operator_does(
        *(Run(it, (1,)) for it in (["scan", "--verbose"], ["scan", "--csv"], ["explain", "--vpc", net.vpc.id]))
    )


def odd_text_reaches_the_ci_log_and_the_chart(c: Case) -> None:
    """Descriptions hold fences, HTML, escapes and workflow commands, and none may act where it is shown."""
    net = c.network()
    cluster = quick_cluster(c, "shop", net)
    odd = '```\n::error::x\r\x1b[2J\u202e<img src=x>"] --> y'
    c.must_tell(c.interface(net.subnets[0], [cluster.group], odd))
    c.interface(net.subnets[0], [cluster.group], "##[error]x ##[stop-commands]y")
    c.volume("shop").tags["kubernetes.io/created-for/pvc/name"] = odd
    guarded = Run(guard("shop"), (0,), wrapped_destroy(c, [cluster.thing]))
    chart = Run(["explain", "--cluster", "shop", "--format", "mermaid"], (1,))

    c.must_not_tell("\x1b", "\r", "\u202e")
    c.check(lambda: re.search(r"(?m)^\s*::", guarded.output) and "a line of the log is a workflow command")
    c.check(lambda: "##[" in guarded.output and "the log holds ##[...], which GitHub's runner obeys anywhere in a line")
    c.check(lambda: "<img" in chart.output and "the chart holds HTML")
    c.operator_does(guarded, chart)
