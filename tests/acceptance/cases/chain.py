"""Everything else that a cluster leaves in the way: load balancers, groups, rules, endpoints, nodes and roles."""

from rig.builders import Case, owned


def classic_balancer_holds_gateway_and_subnets(c: Case) -> None:
    """Balancer, its interfaces, a rule in the default group, its group: then one retry."""
    cluster, stack = c.eksctl_cluster("shop")
    balancer = c.classic_balancer(cluster.network, "shop")
    c.must_remove(*balancer.parts, c.rule(cluster.network.default_group, balancer.groups[0]), when=cluster.is_gone)
    c.may_remove(c.rule(cluster.group, balancer.groups[0]), cluster.group, when=cluster.is_gone)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def controller_leftovers_in_a_shared_vpc(c: Case) -> None:
    """Nothing fails, but two balancers go on billing. The neighbour's name starts the same. Volumes are only
    reported."""
    net = c.network()
    cluster, _ = c.cluster("shop", net), c.cluster("shop-2", net)
    c.controller_balancer(net, "shop-2")
    c.classic_balancer(net, "shop-2")
    c.cni_interface(net.subnets[0], [net.default_group], cluster="shop-2")
    alb, nlb = c.controller_balancer(net, "shop"), c.controller_balancer(net, "shop", "network")
    nodes = c.group(net, "nodes")
    c.rule(nodes, "10.0.0.0/8", 8080)
    c.must_remove(*alb.parts, *nlb.parts, c.rule(nodes, alb.groups[1], 8080), when=cluster.is_gone)
    c.must_tell(alb.thing, nlb.thing, c.volume("shop"))
    c.terraform_destroy([cluster.thing])


def separate_vpc_stack_and_no_trail(c: Case) -> None:
    """The cluster went cleanly and unseen. Its balancer is all that is left in a VPC that is being deleted."""
    c.a.has_trail = False
    net = c.network()
    stack = c.stack("network", *net.waves)
    c.must_remove(*c.classic_balancer(net, "shop").parts)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def interfaces_of_a_deleted_balancer_linger(c: Case) -> None:
    """They are ELB's to release, 50 minutes later. The balancer's group is then left with no balancer to lead to it."""
    cluster, stack = c.eksctl_cluster("shop")
    balancer = c.classic_balancer(cluster.network, "shop")
    balancer.thing["linger_s"] = 3000
    c.a.delete(balancer.thing, "kubernetes")
    c.must_remove(*balancer.groups, when=cluster.is_gone)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def groups_refer_to_each_other(c: Case) -> None:
    """The cluster's group and a controller's, in both directions."""
    cluster, stack = c.eksctl_cluster("shop")
    tags = {"elbv2.k8s.aws/cluster": "shop", "elbv2.k8s.aws/resource": "backend-sg"}
    backend = c.group(
        cluster.network, "k8s-traffic-shop-1a2b", tags, "[k8s] Shared Backend SecurityGroup for LoadBalancer"
    )
    c.must_remove(c.rule(cluster.group, backend), c.rule(backend, cluster.group, egress=True), when=cluster.is_gone)
    c.must_remove(backend, cluster.group, when=cluster.is_gone)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def rule_of_a_database_names_the_node_group(c: Case) -> None:
    """Only the two rules that name the empty group go. Their neighbours on the same port carry traffic."""
    cluster, _ = c.eksctl_cluster("shop")
    nodes, database = c.eksctl_nodegroup(cluster, "workers"), c.group(cluster.network, "database")
    c.database(cluster.network, [database])
    c.rule(database, "10.1.0.0/16", 5432)
    c.rule(database, cluster.group, 5432)
    rules = c.rule(database, nodes.group, 5432), c.rule(database, nodes.group, 9187, egress=True)
    c.must_remove(*rules, when=lambda: nodes.node.gone)
    c.must_tell(database, "5432")
    c.must_finish(nodes.stack)
    c.deaf_until_failure(nodes.stack)
    c.eksctl_delete(nodes.stack)


def guardduty_endpoint_in_an_empty_vpc(c: Case) -> None:
    """The endpoint holds the subnets, and its group then holds the VPC."""
    cluster, stack = c.eksctl_cluster("shop")
    c.must_remove(*c.guardduty(cluster.network), when=cluster.is_gone)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def karpenter_node_is_terminated_on_request(c: Case) -> None:
    """Deployed with TerminateOrphanNodes=true. The node's leak shows only after it has ended."""
    c.parameters["TerminateOrphanNodes"] = "true"
    cluster, stack = c.eksctl_cluster("shop")
    node = c.karpenter_node(cluster)
    leaked = c.leak(node, [cluster.group])
    c.must_remove(node, leaked, cluster.group, when=cluster.is_gone)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def branch_trunk_and_cilium_interfaces(c: Case) -> None:
    """Three other makers of interfaces, all detached after the cluster is gone."""
    cluster, stack = c.eksctl_cluster("shop")
    subnet, groups = cluster.network.subnets[0], [cluster.group]
    tags = owned("shop") | {"eks:eni:owner": "eks-vpc-resource-controller"}
    branch = c.interface(subnet, groups, "aws-k8s-branch-eni", tags, InterfaceType="branch")
    trunk = c.interface(subnet, groups, "aws-k8s-trunk-eni", tags, InterfaceType="trunk")
    c.must_remove(branch, trunk, cluster.group, when=cluster.is_gone)
    c.must_remove(c.interface(subnet, groups, f"Cilium-CNI ({c.a.new_id('i')})"), when=cluster.is_gone)
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def unowned_interface_is_deleted_on_request(c: Case) -> None:
    """Deployed with RemoveUnownedInterfaces=true. Only the one in the failing group goes."""
    c.parameters["RemoveUnownedInterfaces"] = "true"
    net = c.network()
    group = c.group(net, "nodes")
    c.interface(net.subnets[0], [net.default_group])
    stack = c.stack("nodes", {"SG": group})
    c.must_remove(c.interface(net.subnets[0], [group]))
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def lambda_interfaces_take_their_time(c: Case) -> None:
    """Lambda releases them 40 minutes after the function went."""
    net = c.network()
    group = c.group(net, "kubectl")
    interface = c.service_interface(
        net.subnets[0], [group], "AWS Lambda VPC ENI-kubectl", "amazon-aws", InterfaceType="lambda"
    )
    stack = c.stack("app", {"SG": group})
    c.after(2400, lambda: c.a.drop(interface))
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def policy_attached_to_the_node_role_from_outside(c: Case) -> None:
    """The role "must detach all policies first". The retry then deletes an IAM role with the janitor's rights."""
    nodes = c.eksctl_managed_nodegroup(c.eksctl_cluster("shop")[0], "managed")
    c.must_remove(c.attached_policy(nodes.role, "AmazonSSMManagedInstanceCore"), when=lambda: nodes.node.gone)
    c.must_tell("AmazonSSMManagedInstanceCore")
    c.must_finish(nodes.stack)
    c.deaf_until_failure(nodes.stack)
    c.eksctl_delete(nodes.stack)


def unused_instance_profile_holds_the_node_role(c: Case) -> None:
    """Karpenter made the profile for a cluster that has gone, and no instance uses it any more."""
    role = c.role("eksctl-shop-nodegroup-workers-NodeInstanceRole-6KL")
    tags = {"alpha.eksctl.io/cluster-name": "shop"}
    stack = c.stack("eksctl-shop-nodegroup-workers", {"NodeInstanceRole": role}, tags=tags)
    c.must_remove(c.profile("shop_1584", role, [])[1])
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def cluster_update_is_in_progress(c: Case) -> None:
    """EKS refuses until the update ends. The retry then deletes the control plane with the janitor's rights."""
    cluster = c.cluster("shop", c.network())
    cluster.thing["status"] = "UPDATING"
    stack = c.stack("eksctl-shop-cluster", {"ControlPlane": cluster.thing})
    c.after(1500, lambda: cluster.thing.update(status="ACTIVE"))
    c.must_finish(stack)
    c.eksctl_delete(stack)
