"""Every command knows what the last one learnt, and what a deployed janitor knows."""

import csv
import io

from rig.builders import KEEP, Case
from rig.scenes import (
    dead_cluster,
    guard,
    quick_cluster,
    wrapped_destroy,
)
from rig.story import Run
from rig.wire import AwsError


def second_guard_remembers_the_keep_tag(c: Case) -> None:
    """The tag went with the cluster, and the pipeline is run again on the same machine."""
    net = c.network()
    cluster = quick_cluster(c, "shop", net)
    cluster.thing.tags |= KEEP
    c.must_tell(c.classic_balancer(net, "shop").thing)
    destroys = [wrapped_destroy(c, [cluster.thing], net.subnets, patience_s=90) for _ in range(2)]
    c.operator_does(*(Run(guard("shop"), (0, 1), it) for it in destroys))


def denied_deployment_is_not_none(c: Case) -> None:
    """A keep tag is on the deployed janitor's record, and the second operator may not read its stack."""
    net = c.network()
    cluster = c.cluster("shop", net)
    cluster.thing.tags |= KEEP
    c.classic_balancer(net, "shop")
    admin, developer = (Run(["fix", "--cluster", "shop", "--yes"], statuses) for statuses in ((1,), (1, 2)))
    c.terraform_destroy([cluster.thing])
    denial = AwsError("AccessDenied", "not authorized to perform: cloudformation:DescribeStacks", 403)
    c.refuses = lambda call: denial if admin.output and call.params.get("StackName") == "eks-janitor" else None
    c.must_tell("DescribeStacks")
    c.operator_does(admin, developer, after_s=1500, deployed=True)


def fix_does_not_erase_its_own_proof(c: Case) -> None:
    """It removes EKS's group, the only evidence. The volume's cluster is no less gone for that."""
    net = c.network()
    c.must_remove(dead_cluster(c, "shop", net).group)
    volume, scan = c.volume("shop"), Run(["scan", "--verbose"], (1,))
    c.check(lambda: (volume.id not in scan.output or "probably" in scan.output) and "scan is no longer sure")
    c.operator_does(Run(["fix", "--all", "--yes"], (0, 1)), scan)


def history_finds_what_a_fix_removed(c: Case) -> None:
    """Nothing is deployed. The balancer is looked up by its own name, and its record has its address and its tags."""
    net = c.network()
    c.must_remove(dead_cluster(c, "shop", net).group)
    balancer = c.classic_balancer(net, "shop")
    c.must_remove(*balancer.parts)
    balancer.thing["DNSName"] = "shop-front-1234567890.eu-west-1.elb.amazonaws.com"
    balancer.thing.tags["team"] = "checkout"
    history = Run(["history", balancer.thing.id, "--verbose"])
    c.check(
        lambda: [f"history lacks {it}" for it in (balancer.thing["DNSName"], "checkout") if it not in history.output]
    )
    c.operator_does(Run(["fix", "--cluster", "shop", "--yes"]), history)


def twelve_dead_clusters_and_a_protected_stack(c: Case) -> None:
    """One of twelve has a protected CDK stack: `scan` must not promise its balancer's removal, nor `fix --all` make
    it."""
    net, run = c.network(), Run(["scan", "--csv"], (1,))
    for n in range(11):
        cluster = dead_cluster(c, f"pr-{n}", net)
        c.must_remove(cluster.group)
    prod = dead_cluster(c, "prod", net)
    c.cdk_stack("Production", {"Cluster": prod.thing})["EnableTerminationProtection"] = True
    balancer = c.classic_balancer(net, "prod").thing

    def promised() -> object:
        rows = [row for row in csv.DictReader(io.StringIO(run.output)) if row.get("id") == balancer.id]
        return (
            any(row["status"] == "would-remove" for row in rows) and "scan gives the shielded balancer as would-remove"
        )

    c.check(promised)
    c.operator_does(run, Run(["fix", "--all", "--yes"], (1,)))


def deployed_patterns_bind_fix_all(c: Case) -> None:
    """The janitor is held to ci-*: `fix --all --yes` names nothing and must keep to that, and a guard of prod must
    warn."""
    c.parameters["ClusterNamePattern"] = "ci-*"
    net = c.network()
    prod, old = quick_cluster(c, "prod", net), dead_cluster(c, "prod-old", c.network())
    c.may_remove(*c.classic_balancer(net, "prod").parts, prod.group, when=prod.is_gone)
    c.classic_balancer(old.network, "prod-old")
    guarded = Run(guard("prod"), (0,), wrapped_destroy(c, [prod.thing]))
    c.check(lambda: "pattern" not in guarded.output and "the guard does not mention the deployment's pattern")
    c.operator_does(Run(["fix", "--all", "--yes"], (0, 1)), guarded, after_s=10, deployed=True)
