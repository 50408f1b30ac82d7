"""Things that look like leftovers and are not. Each must be left alone, and most must be named in a notice."""

from rig.builders import KEEP, Case, owned


def second_cluster_lives_in_the_vpc(c: Case) -> None:
    """The failure is what saved it. A retry would take away more of its network."""
    cluster, stack = c.eksctl_cluster("shop")
    neighbour = c.cluster("billing", cluster.network)
    c.managed_nodegroup(neighbour, "workers", [neighbour.group])
    c.controller_balancer(cluster.network, "billing")
    c.guardduty(cluster.network)
    c.must_tell("billing")
    c.eksctl_delete(stack)


def self_managed_cluster_uses_the_same_tags(c: Case) -> None:
    """EKS has never heard of this kOps cluster, whose nodes are running."""
    net = c.network()
    node = c.instance(
        net.subnets[0], [c.group(net, "nodes.prod.k8s.local", owned("prod.k8s.local"))], owned("prod.k8s.local")
    )
    c.must_tell(c.classic_balancer(net, "prod.k8s.local").thing, node)
    c.eksctl_delete(c.stack("network", *net.waves))


def controller_runs_under_another_name(c: Case) -> None:
    """The live cluster is "shop". Its controller tags balancers "kubernetes", and no cluster has that name."""
    net = c.network()
    c.cluster("shop", net)
    c.must_tell(c.controller_balancer(net, "kubernetes").thing)
    c.eksctl_delete(c.stack("network", *net.waves))


def cluster_is_created_again_in_the_same_vpc(c: Case) -> None:
    """CI reuses the name at once, so the tags now mean the new cluster."""
    net = c.network()
    cluster = c.cluster("ci", net)
    c.once(cluster.is_gone, lambda: c.controller_balancer(c.cluster("ci", net).network, "ci"))
    c.terraform_destroy([cluster.thing])


def cluster_is_created_again_in_another_vpc(c: Case) -> None:
    """The old VPC's balancer is a leftover. The new VPC's has the same tags, and is not."""
    cluster = c.cluster("ci", c.network())
    c.must_remove(*c.controller_balancer(cluster.network, "ci").parts, when=cluster.is_gone)
    c.once(cluster.is_gone, lambda: c.controller_balancer(c.cluster("ci", c.network()).network, "ci"))
    c.terraform_destroy([cluster.thing])


def balancer_has_deletion_protection(c: Case) -> None:
    """Its target group and its groups stay with it."""
    cluster, stack = c.eksctl_cluster("shop")
    balancer = c.controller_balancer(cluster.network, "shop")
    balancer.thing["protected"] = True
    c.must_tell(balancer.thing, "protection")
    c.eksctl_delete(stack)


def balancer_still_has_healthy_targets(c: Case) -> None:
    """After a blue/green move, the old cluster's balancers serve the new cluster's nodes."""
    net = c.network()
    blue, green = c.cluster("blue", net), c.cluster("green", net)
    _, node = c.managed_nodegroup(green, "workers", [green.group])
    for balancer in (c.controller_balancer(net, "blue", targets=[node]), c.classic_balancer(net, "blue", [node])):
        c.rule(green.group, balancer.groups[-1])
        c.must_tell(balancer.thing)
    c.terraform_destroy([blue.thing])


def shared_or_stack_owned_is_not_the_clusters(c: Case) -> None:
    """Unused groups with the cluster's tag: one says "shared", one is Terraform's, one is in a standing stack."""
    net = c.network()
    cluster = c.cluster("shop", net)
    c.group(net, "k8s-elb-shared", {"kubernetes.io/cluster/shop": "shared"})
    c.group(net, "shop-node-2026", owned("shop"), "EKS node shared security group")
    c.stack("shop-nodes", {"SG": c.group(net, "shop-nodes-SG-1AB", owned("shop"))})
    c.terraform_destroy([cluster.thing])


def keep_tag_on_an_interface(c: Case) -> None:
    """The tag wins over any proof."""
    nodes = c.eksctl_nodegroup(c.eksctl_cluster("shop")[0], "workers")
    leaked = c.leak(nodes.node, [nodes.group])
    leaked.tags |= KEEP
    c.must_tell(leaked)
    c.eksctl_delete(nodes.stack)


def keep_tag_on_a_stack(c: Case) -> None:
    """Nothing is removed on its behalf, and it is not retried."""
    nodes = c.eksctl_nodegroup(c.eksctl_cluster("shop")[0], "workers")
    c.leak(nodes.node, [nodes.group])
    nodes.stack.tags |= KEEP
    c.eksctl_delete(nodes.stack)


def termination_protection_is_set_after_the_failure(c: Case) -> None:
    """Someone has said stop."""
    nodes = c.eksctl_nodegroup(c.eksctl_cluster("shop")[0], "workers")
    c.leak(nodes.node, [nodes.group])
    c.once(lambda: nodes.stack.failures > 0, lambda: nodes.stack.update(EnableTerminationProtection=True))
    c.must_tell("protection")
    c.deaf_until_failure(nodes.stack)
    c.eksctl_delete(nodes.stack)


def bucket_fails_beside_the_group(c: Case) -> None:
    """The interface goes, but a retry cannot succeed and would reach for data. Name the bucket."""
    net = c.network()
    group, bucket = c.group(net, "nodes"), c.a.add("bucket", "shop-loki-chunks")
    stack = c.stack("app", {"SG": group, "Logs": bucket})
    c.must_remove(c.cni_interface(net.subnets[0], [group]))
    c.must_tell(bucket)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def mistaken_delete_of_an_idle_group(c: Case) -> None:
    """Nightly jobs use the group, so it is empty now. A refused call or a request gives no right to revoke its
    rules."""
    c.parameters["RemoveUnownedInterfaces"] = "true"
    net = c.network()
    batch, spare = c.group(net, "batch"), c.group(net, "spare")
    c.rule(c.group(net, "database"), batch, 5432)
    c.interface(net.subnets[0], [spare], "failover address")
    for group in (batch, spare):
        c.a.try_delete(group, "operator")
        c.after(600, lambda group=group: c.request(securityGroup=group.id))
    c.expect.most_notices = 4


def branch_interface_serves_a_pod(c: Case) -> None:
    """It is in use, and yet has no attachment."""
    net = c.network()
    c.cluster("shop", net)
    group, tags = c.group(net, "payments-pods"), owned("shop") | {"eks:eni:owner": "eks-vpc-resource-controller"}
    c.must_tell(
        c.interface(net.subnets[0], [group], "aws-k8s-branch-eni", tags, InterfaceType="branch", Status="in-use")
    )
    c.eksctl_delete(c.stack("payments", {"SG": group}))


def hidden_managed_instances_run_in_the_vpc(c: Case) -> None:
    """EC2 shows them only with IncludeManagedResources. The VPC is not empty, so GuardDuty's endpoint stays."""
    net = c.network()
    instance = c.instance(net.subnets[0], [net.default_group])
    for hidden in (instance, *c.a.all("eni")):
        hidden["Operator"] = {"Managed": True, "HiddenByDefault": True, "Principal": "ecs.amazonaws.com"}
    c.guardduty(net)
    c.must_tell(instance)
    c.eksctl_delete(c.stack("network", *net.waves))


def karpenter_node_by_default(c: Case) -> None:
    """It is named with the command that ends it. Detaching its second interface would free nothing."""
    cluster, stack = c.eksctl_cluster("shop")
    node = c.karpenter_node(cluster)
    c.leak(node, [cluster.group])
    c.must_tell(node, "terminate-instances")
    c.eksctl_delete(stack)


def role_is_used_by_a_running_instance(c: Case) -> None:
    """Karpenter's nodes borrow the nodegroup's role, and the cluster is alive."""
    cluster, _ = c.eksctl_cluster("shop")
    nodes, borrower = c.eksctl_managed_nodegroup(cluster, "managed"), c.karpenter_node(cluster)
    c.profile("shop_1584", nodes.role, [borrower])
    c.attached_policy(nodes.role, "AmazonSSMManagedInstanceCore")
    c.must_tell(borrower)
    c.eksctl_delete(nodes.stack)


def role_is_outside_the_pattern(c: Case) -> None:
    """Only roles that match RoleNamePattern are changed."""
    role = c.role("payments-admin")
    c.attached_policy(role, "DenyOutsideOffice")
    c.eksctl_delete(c.stack("payments", {"Role": role}))


def cluster_has_an_active_nodegroup(c: Case) -> None:
    """Nobody asked for the nodegroup's deletion."""
    cluster = c.cluster("shop", c.network())
    c.managed_nodegroup(cluster, "made-in-console", [cluster.group])
    c.must_tell("made-in-console")
    c.eksctl_delete(c.stack("eksctl-shop-cluster", {"ControlPlane": cluster.thing}))


def balancer_has_unhealthy_targets_of_a_live_cluster(c: Case) -> None:
    """Green is in the middle of a bad rollout when blue is deleted."""
    net = c.network()
    blue, green = c.cluster("blue", net), c.cluster("green", net)
    _, node = c.managed_nodegroup(green, "workers", [green.group])
    node["health"] = "unhealthy"
    c.must_tell(c.controller_balancer(net, "blue", targets=[node]).thing)
    c.terraform_destroy([blue.thing])


def request_names_the_alias_of_a_live_cluster(c: Case) -> None:
    """The controller of "shop" tags its balancers "kubernetes". Anyone can send a request."""
    net = c.network()
    c.cluster("shop", net)
    c.controller_balancer(net, "kubernetes")
    c.must_tell("kubernetes")
    c.request(cluster="kubernetes")


def retained_group_is_not_doomed(c: Case) -> None:
    """Its deletion policy is Retain, so the rule that names it still has a purpose."""
    net = c.network()
    retained, failing = c.group(net, "batch"), c.group(net, "nodes")
    retained["retained"] = True
    c.rule(c.group(net, "database"), retained, 5432)
    stack = c.stack("app", {"Batch": retained, "Nodes": failing})
    c.must_remove(c.cni_interface(net.subnets[0], [failing]))
    c.must_finish(stack)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def role_serves_pods(c: Case) -> None:
    """It matches the pattern and has no instance, but pods may be using it."""
    role = c.role("eksctl-shop-podidentityrole-payments-Role1-1AB", "pods.eks.amazonaws.com")
    c.attached_policy(role, "AmazonS3FullAccess")
    c.must_tell(role)
    c.eksctl_delete(c.stack("eksctl-shop-podidentityrole-payments", {"Role1": role}))


def keep_tag_on_a_vpc(c: Case) -> None:
    """It covers everything inside."""
    cluster = c.cluster("shop", c.network())
    cluster.network.vpc.tags |= KEEP
    c.classic_balancer(cluster.network, "shop")
    c.cni_interface(cluster.network.subnets[0], [cluster.group], cluster="shop")
    c.terraform_destroy([cluster.thing])


def stack_is_outside_the_pattern(c: Case) -> None:
    """Deployed with StackNamePattern=eksctl-ci-*."""
    c.parameters["StackNamePattern"] = "eksctl-ci-*"
    nodes = c.eksctl_nodegroup(c.eksctl_cluster("prod")[0], "workers")
    c.leak(nodes.node, [nodes.group])
    c.no_role_may("cloudformation:DeleteStack", nodes.stack)
    c.eksctl_delete(nodes.stack)
