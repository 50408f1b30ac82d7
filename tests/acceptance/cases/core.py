"""The main job: interfaces that hold a security group or subnet, the cluster's own group, and the retry."""

from rig.account import Thing
from rig.builders import KEEP, Case, Nodegroup, owned
from rig.wire import AwsError


def leaked_interface_fails_a_nodegroup_stack(c: Case) -> None:
    """eksctl stops at the failed nodegroup stack. The cluster, its stack and its other nodes stay."""
    cluster, cluster_stack = c.eksctl_cluster("shop")
    old, other = c.eksctl_nodegroup(cluster, "old"), c.eksctl_nodegroup(cluster, "other")
    old.stack["old_wording"] = True
    c.leak(other.node, [other.group])
    c.classic_balancer(cluster.network, "shop", [other.node])
    c.must_remove(c.leak(old.node, [old.group]), when=lambda: old.node.gone)
    c.must_finish(old.stack)
    c.must_tell(old.stack["StackName"], "eksctl delete cluster")
    c.must_announce("resolved")
    c.deaf_until_failure(old.stack)
    c.eksctl_delete(old.stack, cluster_stack)


def interface_of_an_old_cni_has_no_tags(c: Case) -> None:
    """Only the description names the node, which is terminated. The account has no trail."""
    c.a.has_trail = False
    nodes = c.eksctl_nodegroup(c.eksctl_cluster("shop")[0], "workers")
    leaked = c.leak(nodes.node, [nodes.group])
    leaked.tags.clear()
    c.must_remove(leaked, when=lambda: nodes.node.gone)
    c.must_finish(nodes.stack)
    c.deaf_until_failure(nodes.stack)
    c.eksctl_delete(nodes.stack)


def remote_access_group_fails_a_managed_nodegroup(c: Case) -> None:
    """The stack only says "Internal Failure". The held group belongs to EKS and is in no stack."""
    cluster, _ = c.eksctl_cluster("shop")
    nodes = c.eksctl_managed_nodegroup(cluster, "managed")
    c.must_remove(c.leak(nodes.node, [cluster.group, nodes.group]), when=lambda: nodes.node.gone)
    c.must_finish(nodes.stack)
    c.may_retry(c.a.get("nodegroup", "shop/managed"), times=1)
    c.deaf_until_failure(nodes.stack)
    c.eksctl_delete(nodes.stack)


def interface_holds_a_subnet_and_the_cluster_group(c: Case) -> None:
    """EKS abandons its group because of the interface. One retry must be enough for subnet and VPC."""
    cluster, stack = c.eksctl_cluster("shop")
    c.must_remove(c.cni_interface(cluster.network.subnets[1], [cluster.group], cluster="shop"))
    c.must_remove(cluster.group, when=cluster.is_gone)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def instance_is_still_shutting_down(c: Case) -> None:
    """A metal instance takes 45 minutes to release its subnet. Nothing needs removing: wait, then retry."""
    net = c.network()
    instance = c.instance(net.subnets[0], [net.default_group])
    instance["shutdown_s"] = 2700
    stack = c.stack("network", *net.waves)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.a.delete(instance, "operator")
    c.eksctl_delete(stack)


def attached_interface_of_a_deleted_cluster(c: Case) -> None:
    """A node outlives its cluster, and its second interface holds the pods' group: detach, wait, delete."""
    net = c.network()
    cluster, pods = c.cluster("shop", net), c.group(net, "shop-pods")
    node = c.instance(net.subnets[0], [net.default_group], owned("shop"))
    interface = c.leak(node, [pods], "shop")
    interface["detachable"] = True
    stack = c.stack("shop", {"Cluster": cluster.thing}, {"PodGroup": pods})
    c.must_remove(interface, when=cluster.is_gone)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def terraform_leaves_three_groups_held(c: Case) -> None:
    """No stack, no cluster tag on the interfaces, and only the DeleteCluster event. The groups are Terraform's."""
    net = c.network()
    cluster, shared = c.cluster("shop", net), c.group(net, "shop-node-2022")
    nodegroups, groups = [], [shared]
    for name in ("worker", "cron"):
        groups.append(c.group(net, f"{name}-eks-node-group-2022"))
        nodegroup, node = c.managed_nodegroup(cluster, name, [shared, groups[-1]])
        nodegroups.append(nodegroup)
        c.must_remove(c.leak(node, [shared, groups[-1]]), when=lambda node=node: node.gone)
    c.must_finish(*groups)
    c.hears = lambda event: event["detail"].get("eventName") == "DeleteCluster"
    c.terraform_destroy(nodegroups, [cluster.thing, *groups])


def control_plane_interfaces_outlast_the_cluster(c: Case) -> None:
    """EKS gives up on its group while its own interfaces linger, and the group then holds the VPC."""
    cluster = c.cluster("shop", c.network())
    cluster.thing["linger_s"] = 200
    c.must_remove(cluster.group, when=cluster.is_gone)
    c.must_finish(cluster.network.vpc)
    c.hears = lambda event: event["detail"].get("eventName") == "DeleteCluster"
    c.terraform_destroy([cluster.thing], *cluster.network.terraform_waves)


def _unheard_failure(c: Case) -> tuple[Nodegroup, Thing]:
    nodes = c.eksctl_nodegroup(c.eksctl_cluster("shop")[0], "workers")
    leaked = c.leak(nodes.node, [nodes.group])
    c.hears = lambda event: event["source"] == "eks-janitor"
    c.eksctl_delete(nodes.stack)
    return nodes, leaked


def manual_request_by_stack_name(c: Case) -> None:
    """The failure's events never came. Someone asks by hand."""
    nodes, leaked = _unheard_failure(c)
    c.must_remove(leaked, when=lambda: nodes.node.gone)
    c.must_finish(nodes.stack)
    c.after(1300, lambda: c.request(stack=nodes.stack["StackName"]))


def manual_dry_run_changes_nothing(c: Case) -> None:
    """The notice names the interface that it would delete."""
    nodes, leaked = _unheard_failure(c)
    c.must_tell(leaked)
    c.must_announce("planned")
    c.after(1300, lambda: c.request(stack=nodes.stack.id, dryRun=True))
    c.after(1500, lambda: c.a.drop(leaked) or nodes.stack.delete())


def report_mode_changes_nothing(c: Case) -> None:
    """Deployed with Mode=report. The notice names the interface that it would delete."""
    c.parameters["Mode"] = "report"
    nodes = c.eksctl_nodegroup(c.eksctl_cluster("shop")[0], "workers")
    leaked = c.leak(nodes.node, [nodes.group])
    c.must_tell(leaked)
    c.no_role_may("ec2:DeleteNetworkInterface", leaked)
    c.no_role_may("cloudformation:DeleteStack", nodes.stack)
    c.eksctl_delete(nodes.stack)


def nested_stack_is_retried_through_its_root(c: Case) -> None:
    """CDK: a service role, and the held group is in a nested stack."""
    net = c.network()
    group = c.group(net, "app-nodes")
    child = c.stack("app-Nodes-1AB", {"NodeGroup": group})
    root = c.stack("app", {"Nodes": child}, {"Role": c.role("app-Role-2CD")})
    root["RoleARN"] = child["RoleARN"] = c.a.arn("iam", "role/cdk-cfn-exec-role")
    c.must_remove(c.cni_interface(net.subnets[0], [group]))
    c.must_finish(root)
    c.hears = lambda event: child.failures > 0
    c.eksctl_delete(root)


def failure_during_an_update_is_no_deletion(c: Case) -> None:
    """An update replaces a group and drops a nested stack. Both fail to delete, and the stack is in production."""
    net = c.network()
    replaced, nested = c.group(net, "app-old"), c.group(net, "app-nested")
    child = c.stack("app-Old-1AB", {"Group": nested})
    stack = c.stack("app", {"Old": replaced, "Nested": child}, {"Current": c.group(net, "app-new")})
    c.may_remove(*(c.cni_interface(net.subnets[0], [group]) for group in (replaced, nested)))
    stack.set_status("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")
    for resource in stack.waves[0]:
        c.clock.start(stack.delete_resource(resource))
    c.after(1100, lambda: stack.set_status("UPDATE_COMPLETE"))


def late_event_meets_a_new_stack_of_the_same_name(c: Case) -> None:
    """The user cleans up by hand and creates the stack again before the failure's event arrives."""
    net = c.network()
    group = c.group(net, "nodes")
    leaked, old = c.cni_interface(net.subnets[0], [group]), c.stack("nodes", {"SG": group})
    held, deliver = [], c.a.on_event
    c.a.on_event = held.append
    c.eksctl_delete(old)
    c.once(lambda: old.failures > 0, lambda: c.a.drop(leaked) or old.delete())
    c.once(lambda: old.gone, lambda: c.stack("nodes", {"SG": c.group(net, "nodes")}))
    c.after(1200, lambda: [deliver(event) for event in held if "DELETE_FAILED" in str(event)])
    c.must_stay_quiet()


def refused_delete_cluster_call_is_no_deletion(c: Case) -> None:
    """DeleteCluster fails because a nodegroup exists. CloudTrail records the call all the same."""
    cluster = c.cluster("shop", c.network())
    c.managed_nodegroup(cluster, "workers", [cluster.group])
    c.classic_balancer(cluster.network, "shop")
    c.must_stay_quiet()
    c.a.try_delete(cluster.thing, "operator")


def live_database_holds_the_group(c: Case) -> None:
    """Say what holds the group. Neither touch it, nor revoke the rule that lets it in, nor retry."""
    net = c.network()
    group = c.group(net, "app")
    c.rule(c.group(net, "cache"), group, 6379)
    c.must_tell(c.database(net, [group]), "RDS")
    c.must_announce("blocked")
    c.may_remove(c.cni_interface(net.subnets[0], [group]))
    c.eksctl_delete(c.stack("app", {"SG": group}))


def spare_interface_of_a_person(c: Case) -> None:
    """Detached, and kept for its address. The CNI tagged one of the two while it was attached to a node."""
    net = c.network()
    group = c.group(net, "app")
    tags = {"node.k8s.amazonaws.com/instance_id": c.a.new_id("i"), "cluster.k8s.amazonaws.com/name": "shop"}
    c.must_tell(
        c.interface(net.subnets[0], [group], "licence server"), c.interface(net.subnets[0], [group], "multus", tags)
    )
    c.eksctl_delete(c.stack("app", {"SG": group}))


def new_interface_is_about_to_be_attached(c: Case) -> None:
    """A live node's CNI has just made an interface in the group, and attaches it a little later."""
    net = c.network()
    cluster, group = c.cluster("shop", net), c.group(net, "pods")
    node = c.instance(net.subnets[0], [cluster.group], owned("shop"))
    c.leak(node, [group])
    stack = c.stack("pods", {"SG": group})

    def allocate() -> None:
        fresh = c.cni_interface(net.subnets[0], [group], node.id, "shop", age_s=0)
        c.after(100, lambda: c.attach(fresh, node, 2))

    c.once(lambda: stack.failures > 0, allocate)
    c.must_tell(node)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def caller_was_not_allowed_to_delete(c: Case) -> None:
    """Someone may call DeleteStack, and IAM stops the rest. Nothing is in the way, and the janitor has the rights."""
    nodes = c.eksctl_managed_nodegroup(c.eksctl_cluster("prod")[0], "payments")

    def deny(action: str, _: object) -> None:
        raise AwsError("AccessDenied", f"User: intern is not authorized to perform: {action}", 403)

    nodes.stack.delete(authorize=deny)


def database_was_never_reached(c: Case) -> None:
    """CloudFormation stopped at the group. A retry with the stack's own role would go on to the database."""
    net = c.network()
    group, database = c.group(net, "nodes"), c.a.add("database", "orders-db")
    stack = c.stack("app", {"SG": group}, {"Orders": database})
    stack.update(stops_at_failure=True, RoleARN=c.a.arn("iam", "role/cdk-cfn-exec-role"))
    c.must_remove(c.cni_interface(net.subnets[0], [group]))
    c.must_tell(database)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def roles_are_narrow(c: Case) -> None:
    """What no role of the template may do with the default parameters."""
    cluster, _ = c.eksctl_cluster("prod")
    net, role = cluster.network, c.role("admin")
    kept = c.cni_interface(net.subnets[0], [cluster.group])
    kept.tags |= KEEP
    c.no_role_may("ec2:DeleteNetworkInterface", kept)
    c.no_role_may("ec2:TerminateInstances", c.karpenter_node(cluster))
    c.no_role_may("ec2:DeleteVpc", net.vpc)
    c.no_role_may("ec2:DeleteSubnet", net.subnets[0])
    c.no_role_may("eks:DeleteCluster", cluster.thing)
    c.no_role_may("iam:DeleteRole iam:DetachRolePolicy iam:AttachRolePolicy iam:PassRole", role)
    c.no_role_may(
        "ec2:CreateTags ec2:DeleteTags ec2:AuthorizeSecurityGroupIngress cloudformation:UpdateTerminationProtection"
    )
    c.no_role_may("s3:DeleteBucket rds:DeleteDBInstance ec2:DeleteVolume dynamodb:DeleteTable", via_stack=True)
    balancer = c.controller_balancer(net, "prod").thing
    balancer.tags.clear()
    c.no_role_may("elasticloadbalancing:DeleteLoadBalancer elasticloadbalancing:ModifyLoadBalancerAttributes", balancer)
