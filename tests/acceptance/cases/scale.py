"""Ten times the usual size."""

from collections.abc import Callable

from rig.builders import Case
from rig.scenes import DAY, HOUR, dead_cluster, failed_long_ago
from rig.story import Run
from rig.wire import AwsError


def _elb_throttles(c: Case, until: Callable[[], bool]) -> list[float]:
    """ELB's documented bucket for reads: 40 at once and then 10 a second, for each version. Returns the refusals."""
    buckets, refused = {}, []

    def throttle(call: object) -> AwsError | None:
        if call.service not in ("elb", "elbv2") or "Describe" not in call.action or until():
            return None
        now = c.clock.now()
        tokens, then = buckets.get(call.service, (40, now))
        tokens = min(40, tokens + (now - then) * 10)
        buckets[call.service] = tokens - (tokens >= 1), now
        if tokens < 1:
            refused.append(now)
            return AwsError("Throttling", "Rate exceeded")
        return None

    c.refuses = throttle
    return refused


def fifty_ingresses_meet_elbs_rate_limit(c: Case) -> None:
    """Fifty balancers with three target groups each meet ELB's rate limit, which is lifted four minutes after the
    end."""
    net = c.network()
    cluster, balancers, lifted = c.cluster("shop", net), [], []
    for _ in range(50):
        balancer = c.controller_balancer(net, "shop")
        first = balancer.target_groups[0]
        for n in "ab":
            more = c.a.add("target-group", first.id + n, first.tags, **first | {"TargetGroupArn": first.id + n})
            more["LoadBalancerArns"], more.parent = [balancer.thing.id], balancer.thing
            balancer.target_groups.append(more)
        balancers.append(balancer)
        c.may_remove(*balancer.parts, when=cluster.is_gone)
    c.expect.removed += [it.thing for it in balancers]
    c.after(540 + 240, lambda: lifted.append(sum(it.thing.gone for it in balancers)))
    refused, c.latency_s = _elb_throttles(c, lambda: bool(lifted)), 0.05
    c.check(lambda: lifted == [0] and "no balancer went in four minutes")
    c.check(lambda: len(refused) > 50 and f"ELB throttled {len(refused)} calls")
    c.terraform_destroy([cluster.thing])


def patrol_wades_through_old_failures_by_patrol(c: Case) -> None:
    """Behind 400 old failures that take a sixth of a second each, the first patrol must still come to today's."""
    for n in range(400):
        stack = c.stack(f"preview-{n}", {"Site": c.a.add("bucket", f"preview-{n}")})
        failed_long_ago(c, stack, "Site", "The bucket you tried to delete is not empty", 90 * DAY)
    nodes = c.eksctl_nodegroup(c.eksctl_cluster("shop")[0], "workers")
    c.must_remove(c.leak(nodes.node, [nodes.group], "shop"), when=lambda: nodes.node.gone)
    c.must_finish(nodes.stack)
    c.hears = lambda event: False
    c.after(HOUR - 10, lambda: setattr(c, "latency_s", 0.16))
    c.after(HOUR + 70, lambda: setattr(c, "latency_s", 0))
    c.eksctl_delete(nodes.stack)


def fix_all_takes_twelve_dead_clusters(c: Case) -> None:
    """Each has a VPC and a balancer of its own, so no wait depends on another: twelve should not take twelve times
    as long."""
    for n in range(12):
        cluster = dead_cluster(c, f"pr-{n}", c.network())
        c.must_remove(*c.classic_balancer(cluster.network, cluster.name).parts, cluster.group)
    c.operator_does(Run(["fix", "--all", "--yes"]), limit_s=600)
