"""`eks-janitor guard` wraps the deleting command. Nothing is deployed, and there are no events."""

from collections.abc import Generator

from rig.builders import KEEP, Case, Cluster, Network


def _cluster(c: Case, net: Network) -> Cluster:
    cluster = c.cluster("shop", net)
    cluster.thing["deletion_s"] = 60
    return cluster


def terraform_destroy_passes_first_time(c: Case) -> None:
    """A leaked interface and an ingress that Terraform knows nothing of."""
    net = c.network()
    cluster, group = _cluster(c, net), c.group(net, "shop-node")
    nodegroup, node = c.managed_nodegroup(cluster, "workers", [group])
    balancer = c.controller_balancer(net, "shop", targets=[node])
    c.must_remove(c.leak(node, [group]), when=lambda: node.gone)
    c.must_remove(*balancer.parts, when=cluster.is_gone)
    c.may_remove(c.rule(group, balancer.groups[1]), cluster.group, when=cluster.is_gone)
    c.must_finish(group, net.vpc)
    c.expect.most_calls = 400
    c.guarded("--cluster", "shop")
    c.terraform_destroy([nodegroup], [cluster.thing], [group], *net.terraform_waves)


def eksctl_delete_passes_first_time(c: Case) -> None:
    """The nodegroup's stack would fail on a leak, and the cluster's on a balancer and GuardDuty."""
    cluster, stack = c.eksctl_cluster("shop")
    cluster.thing["deletion_s"] = 60
    own = c.eksctl_nodegroup(cluster, "own")
    c.must_remove(c.leak(own.node, [own.group]), when=lambda: own.node.gone)
    c.must_remove(
        *c.classic_balancer(cluster.network, "shop").parts, *c.guardduty(cluster.network), when=cluster.is_gone
    )
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_finish_first_try(own.stack, stack)
    c.expect.most_calls = 500
    c.guarded("--cluster", "shop")
    c.eksctl_delete(own.stack, stack)


def impatient_command_is_run_again(c: Case) -> None:
    """It gives up before the balancer's interfaces have gone. The guard waits for them, and reruns it once."""
    net = c.network()
    cluster = _cluster(c, net)
    c.must_remove(*c.classic_balancer(net, "shop").parts, when=cluster.is_gone)
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_finish(net.vpc)
    c.guarded("--cluster", "shop", runs=2)
    c.terraform_destroy([cluster.thing], *net.terraform_waves, patience_s=20)


def leftovers_go_after_a_command_that_succeeds(c: Case) -> None:
    """The VPC stays, so nothing is refused. The balancer would be billed for ever; the volume is only named."""
    net = c.network()
    cluster = _cluster(c, net)
    c.must_remove(*c.controller_balancer(net, "shop").parts, when=cluster.is_gone)
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_tell(c.volume("shop"))
    c.guarded("--cluster", "shop")
    c.terraform_destroy([cluster.thing])


def cluster_went_in_an_earlier_run(c: Case) -> None:
    """A pipeline is run again after a failure. Only EKS's own group shows where the cluster was."""
    net = c.network()
    cluster = _cluster(c, net)
    c.a.drop(cluster.thing, *c.a.children("eni", cluster.thing))
    c.must_remove(c.cni_interface(net.subnets[0], [cluster.group], cluster="shop"), cluster.group)
    c.must_finish(net.vpc)
    c.guarded("--cluster", "shop")
    c.terraform_destroy(*net.terraform_waves)


def command_fails_before_it_deletes(c: Case) -> None:
    """A wrong variable, or a person who answers no. Nothing is touched, not even an old leak, and the status is
    passed on."""
    net = c.network()
    cluster = _cluster(c, net)
    c.controller_balancer(net, "shop")
    c.cni_interface(net.subnets[0], [cluster.group], cluster="shop")

    def fails() -> Generator[float, None, int]:
        yield 45
        return 7

    c.guarded("--cluster", "shop", status=7)
    c.begin(fails)


def database_is_named_and_nothing_is_rerun(c: Case) -> None:
    """The balancer goes, but a second run could only fail again."""
    net = c.network()
    cluster = _cluster(c, net)
    c.must_remove(*c.classic_balancer(net, "shop").parts, when=cluster.is_gone)
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_tell(c.database(net, [net.default_group]))
    c.guarded("--cluster", "shop", "--with-vpc", status=1)
    c.terraform_destroy([cluster.thing], *net.terraform_waves, patience_s=200)


def vetoes_bind_the_guard(c: Case) -> None:
    """One balancer has the keep tag, and another belongs to a live neighbour in the same VPC."""
    net = c.network()
    cluster = _cluster(c, net)
    c.cluster("billing", net)
    c.classic_balancer(net, "billing")
    kept = c.classic_balancer(net, "shop")
    kept.thing.tags |= KEEP
    c.must_remove(*c.classic_balancer(net, "shop").parts, when=cluster.is_gone)
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_tell(kept.thing)
    c.guarded("--cluster", "shop")
    c.terraform_destroy([cluster.thing])


def vpc_goes_with_the_cluster(c: Case) -> None:
    """With no trail the guard sees no refused call, so the operator says what the command will delete."""
    net = c.network()
    cluster = _cluster(c, net)
    c.must_remove(*c.guardduty(net), when=cluster.is_gone)
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_finish(net.vpc)
    c.guarded("--cluster", "shop", "--with-vpc")
    c.terraform_destroy([cluster.thing], *net.terraform_waves)
