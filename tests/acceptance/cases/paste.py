"""The person has only the text of an error, or a bare id."""

from rig.account import Thing
from rig.builders import Case, Network
from rig.scenes import IN_KUBERNETES, database_rule, dead_cluster, must_live, stuck_terraform, way_is_clear
from rig.story import Run


def _refused(what: str, id: str, call: str, message: str) -> str:
    return (
        f"╷\n│ Error: deleting {what} ({id}): operation error EC2: {call}, https response error StatusCode: 400, "
        f"RequestID: 11111111-2222-3333-4444-555555555555, api error DependencyViolation: {message}\n│ \n╵\n"
    )


def _terraform_error(net: Network, group: Thing) -> str:
    held = "The subnet '{}' has dependencies and cannot be deleted."
    mapped = f"Network {net.vpc.id} has some mapped public address(es)."
    return "".join(
        [
            *(_refused("EC2 Subnet", it.id, "DeleteSubnet", held.format(it.id)) for it in net.subnets),
            _refused("EC2 Internet Gateway", net.gateway.id, "DetachInternetGateway", mapped),
            _refused("Security Group", group.id, "DeleteSecurityGroup", f"resource {group.id} has a dependent object"),
        ]
    )


def _fix(c: Case, text: str, *statuses: int) -> None:
    c.operator_does(Run(["fix", "--from-error", "-", "--yes"], statuses, stdin=text), after_s=5400)


def terraform_error_names_four_things(c: Case) -> None:
    """One command clears all of them, and what would fail the next destroy."""
    net, nodes = stuck_terraform(c)
    way_is_clear(c, [nodes], *net.terraform_waves)
    _fix(c, _terraform_error(net, nodes), 0)


def explain_only_reads_and_gives_one_command(c: Case) -> None:
    """In colour, behind a CI runner's timestamps, with CRLF."""
    cluster, nodes = c.terraform_cluster("shop")
    net = cluster.network
    c.must_tell(c.classic_balancer(net, "shop").thing, "eks-janitor fix")
    c.terraform_destroy([cluster.thing], [*net.subnets, net.attachment])
    lines = _terraform_error(net, nodes).splitlines()
    text = "".join(f"2026-03-04T09:31:39.7654321Z \x1b[31m{line}\x1b[0m\r\n" for line in lines)
    c.operator_does(Run(["explain", "--from-error", "-"], (1,), stdin=text), after_s=5400)


def ids_that_were_only_refreshed_are_no_targets(c: Case) -> None:
    """The log also lists an idle group that stays, which a database's rule names."""
    net, nodes = stuck_terraform(c)
    other = c.network()
    database_rule(c, other, idle := c.group(other, "batch-jobs"))
    log = (
        f"aws_security_group.batch: Refreshing state... [id={idle.id}]\ndata.aws_vpc.shared: Read "
        f"complete after 0s [id={other.vpc.id}]\n"
    )
    _fix(c, log + _terraform_error(net, nodes), 0)


def eksctl_names_only_the_stack_that_it_waited_for(c: Case) -> None:
    """Its error has no id at all."""
    cluster, stack = c.eksctl_cluster("shop")
    nodes = c.eksctl_nodegroup(cluster, "workers")
    c.must_remove(c.leak(nodes.node, [nodes.group], "shop"))
    c.must_finish(nodes.stack)
    c.must_tell("eksctl delete cluster")
    must_live(c, cluster)
    c.eksctl_delete(nodes.stack, stack)
    lines = [
        '[\u2139]  deleting EKS cluster "shop"',
        f'[\u2139]  waiting for CloudFormation stack "{nodes.stack["StackName"]}"',
        "[✖]  waiter state transitioned to Failure",
    ]
    text = (
        "".join(f"2026-03-04 09:31:40 {it}\n" for it in lines) + "Error: failed to delete cluster with nodegroup(s)\n"
    )
    _fix(c, text, 0, 1)


def error_is_from_inside_kubernetes(c: Case) -> None:
    """The namespace has a cluster's name, and that cluster's leak is not what was asked about."""
    net = c.network()
    c.cni_interface(net.subnets[0], [dead_cluster(c, "web", net).group], cluster="web")
    c.must_tell_one_of(*IN_KUBERNETES)
    text = (
        "kubernetes_namespace_v1.this: Still destroying... [id=web, 4m50s elapsed]\n╷\n│ Error: context "
        "deadline exceeded\n╵\n"
    )
    _fix(c, text, 2)


def bare_ids_are_targets(c: Case) -> None:
    """Two subnets, with no flag."""
    cluster = c.cluster("shop", net := c.network())
    c.must_tell(c.classic_balancer(net, "shop").thing, *net.subnets)
    c.terraform_destroy([cluster.thing], net.subnets)
    c.operator_runs("explain", *(it.id for it in net.subnets), status=1)


def guard_reads_the_cluster_from_eksctls_arguments(c: Case) -> None:
    """With no flag of its own."""
    cluster, stack = c.eksctl_cluster("shop")
    cluster.thing["deletion_s"] = 60
    c.must_remove(*c.classic_balancer(cluster.network, "shop").parts, when=cluster.is_gone)
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_finish_first_try(stack)
    c.guarded()
    c.eksctl_delete(stack)
    c.operator.batches[0][0].arguments = ["guard", "--", "eksctl", "delete", "cluster", "--name=shop", "--wait"]
