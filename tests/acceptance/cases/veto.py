"""A veto belongs to the thing, whichever job meets it. And what only looks like a veto, or like death, is neither."""

from rig.builders import KEEP, OTHER_ACCOUNT, Case, owned


def cdk_stack_outside_the_pattern_shields_its_cluster(c: Case) -> None:
    """CDK makes the cluster through a custom resource, so the cluster carries none of its stack's tags. The stack's
    veto binds the cluster's job all the same."""
    c.parameters["StackNamePattern"] = "eksctl-ci-*"
    net = c.network()
    cluster = c.cluster("prod", net)
    stack = c.cdk_stack("Production", {"Cluster9EE0221C": cluster.thing}, *net.waves)
    c.classic_balancer(net, "prod")
    c.eksctl_delete(stack)


def fix_all_leaves_a_protected_cdk_stacks_cluster(c: Case) -> None:
    """`fix --all` refuses the stack for its termination protection, and then comes to its cluster."""
    net = c.network()
    cluster = c.cluster("prod", net)
    c.rule(net.default_group, cluster.group)
    stack = c.cdk_stack("Production", {"Cluster9EE0221C": cluster.thing}, *net.waves)
    c.once(lambda: stack.failures > 0, lambda: stack.update(EnableTerminationProtection=True))
    c.classic_balancer(net, "prod")
    c.eksctl_delete(stack)
    c.operator_runs("fix", "--all", "--yes", status=1)


def keep_tag_on_a_cluster_binds_the_job_of_its_subnet(c: Case) -> None:
    """Terraform deletes a cluster that has the keep tag, and is then refused its subnets. The balancer that the
    cluster's own job has just kept must stay."""
    net = c.network()
    cluster = c.cluster("shop", net)
    cluster.thing.tags |= KEEP
    c.must_tell(c.classic_balancer(net, "shop").thing)
    c.expect.most_notices = 4
    c.terraform_destroy([cluster.thing], net.subnets)


def keep_tag_is_put_on_a_cluster_that_is_deleting(c: Case) -> None:
    """Somebody sees the mistake two minutes in, and tags the cluster. Every DescribeCluster shows the tag for the next
    seven minutes."""
    net = c.network()
    cluster = c.cluster("shop", net)
    c.must_tell(c.classic_balancer(net, "shop").thing)
    c.after(120, lambda: cluster.thing.tags.update(KEEP))
    c.terraform_destroy([cluster.thing])


def kept_stacks_cluster_is_shielded_from_the_network_stacks_job(c: Case) -> None:
    """The cluster's stack has the keep tag, so the cluster's job keeps its balancer. The VPC is in another stack, which
    is deleted next and is stuck on that balancer."""
    net = c.network()
    network, (_, stack) = c.stack("network", *net.waves), c.eksctl_cluster("shop", net)
    stack.tags |= KEEP
    c.must_tell(c.classic_balancer(net, "shop").thing)
    c.expect.most_notices = 4
    c.eksctl_delete(stack)
    c.after(2000, lambda: c.eksctl_delete(network))


def kept_stack_is_shielded_from_a_neighbours_job(c: Case) -> None:
    """A leak with no cluster tag holds the group of a failed stack that has the keep tag. Another cluster of the same
    VPC is then deleted, and its job leaves that leak alone too."""
    net = c.network()
    nodes, neighbour = c.eksctl_nodegroup(c.cluster("shop", net), "workers"), c.cluster("preview", net)
    c.cni_interface(net.subnets[0], [nodes.group])
    nodes.stack.tags |= KEEP
    c.eksctl_delete(nodes.stack)
    c.after(2000, lambda: c.terraform_destroy([neighbour.thing]))


def rule_of_a_kept_stack_names_the_doomed_group(c: Case) -> None:
    """The rule is a resource of a live stack with the keep tag. CloudFormation cannot tag a rule, and the group that
    holds it is in no stack, so only DescribeStackResources shows whose it is."""
    net = c.network()
    group, database = c.group(net, "nodes"), c.group(net, "database")
    rule = c.rule(database, group, 5432)
    c.stack("database-access", {"FromNodes": rule}, tags=KEEP)
    c.must_tell(rule)
    c.eksctl_delete(c.stack("nodes", {"SG": group}))


def retry_would_delete_an_endpoint_of_a_kept_vpc(c: Case) -> None:
    """The stack failed on a role, and all that remains after it is an endpoint in a VPC with the keep tag. It is not
    retried, even once a person has freed the role."""
    net = c.network()
    net.vpc.tags |= KEEP
    role = c.role("app-NodeRole-1AB")
    policy, endpoint = c.attached_policy(role, "CompanyBaseline"), c.endpoint(net, "ecr.api", net.default_group)
    stack = c.stack("app", {"NodeRole": role}, {"EcrEndpoint": endpoint})
    stack.update(stops_at_failure=True, RoleARN=c.a.arn("iam", "role/cdk-cfn-exec-role"))
    c.after(600, lambda: c.a.drop(policy))
    c.eksctl_delete(stack)


def cluster_outside_the_pattern_is_left_alone(c: Case) -> None:
    """Neither has a stack. Production is deleted to be rebuilt behind the same balancer, and CI's cluster for good."""
    c.parameters["ClusterNamePattern"] = "ci-*,preview-*"
    net = c.network()
    prod, preview = c.cluster("prod", net), c.cluster("preview-12", net)
    c.must_tell(c.controller_balancer(net, "prod", "network").thing, "ClusterNamePattern")
    c.cni_interface(net.subnets[0], [prod.group])
    c.must_remove(*c.controller_balancer(net, "preview-12").parts, when=preview.is_gone)
    c.may_remove(preview.group, when=preview.is_gone)
    c.terraform_destroy([prod.thing, preview.thing])


def retries_are_switched_off(c: Case) -> None:
    """The way is cleared and the person is told to delete again. No role can delete a stack, or what is in one."""
    c.parameters["Retry"] = "false"
    net = c.network()
    group = c.group(net, "nodes")
    stack = c.stack("nodes", {"SG": group})
    c.must_remove(c.cni_interface(net.subnets[0], [group]))
    c.must_tell_one_of("delete-stack", "fix --stack")
    c.no_role_may("cloudformation:DeleteStack", stack)
    c.no_role_may("eks:DeleteNodegroup")
    c.no_role_may("ec2:DeleteVpc eks:DeleteCluster iam:DeleteRole", via_stack=True)
    c.deaf_until_failure(stack)
    c.eksctl_delete(stack)


def another_accounts_cluster_lives_in_the_shared_vpc(c: Case) -> None:
    """EKS here has never heard of it, and only its control plane's interfaces show. They are not being released: name
    their account, and leave GuardDuty's endpoint."""
    net = c.network()
    for subnet in net.subnets:
        c.service_interface(subnet, [], "Amazon EKS payments", "602401143452", OwnerId=OTHER_ACCOUNT)
    c.guardduty(net)
    c.must_tell(OTHER_ACCOUNT)
    c.eksctl_delete(c.stack("network", *net.waves))


def vouching_for_another_accounts_cluster_is_no_proof_here(c: Case) -> None:
    """The operator pastes the ARN of a deleted cluster of another account and region. `--cluster` refuses such an ARN,
    and `--cluster-is-gone` must too: the namesake here is self-managed, alive, and has an idle balancer."""
    net = c.network()
    c.instance(net.subnets[1], [net.default_group], owned("shop"))
    c.classic_balancer(net, "shop")
    arn = "arn:aws:eks:us-west-2:210987654321:cluster/shop"
    c.operator_runs("fix", "--subnet", net.subnets[0].id, "--cluster-is-gone", arn, "--yes", status=2, after_s=1)


def cilium_of_the_new_cluster_keeps_the_old_name(c: Case) -> None:
    """After a blue/green move, Cilium still tags interfaces with the deleted cluster's name. One that a running node of
    the live cluster is about to attach is no leak."""
    net = c.network()
    blue, green = c.cluster("shop", net), c.cluster("shop-v2", net)
    _, node = c.managed_nodegroup(green, "workers", [green.group])
    tags = {"io.cilium/cilium-managed": "true", "io.cilium/cluster-name": "shop"}

    def allocate() -> None:
        fresh = c.interface(net.subnets[0], [green.group], f"Cilium-CNI ({node.id})", tags)
        c.after(60, lambda: c.attach(fresh, node))

    c.once(blue.is_gone, allocate)
    c.terraform_destroy([blue.thing])


def balancer_was_made_after_its_cluster_had_gone(c: Case) -> None:
    """After a blue/green move the new cluster's controller still runs under the old name. Two hours on it makes an
    ingress whose service is scaled to zero. No dead cluster made that, so a mistaken DeleteSubnet must not cost it."""
    net = c.network()
    blue, _ = c.cluster("shop", net), c.cluster("shop-v2", net)
    c.terraform_destroy([blue.thing])
    c.after(7200, lambda: c.controller_balancer(net, "shop"))
    c.after(9000, lambda: c.terraform_destroy([net.subnets[0]], patience_s=60))


def two_policies_of_one_name_can_both_be_restored(c: Case) -> None:
    """AWS's policy and the company's own copy have the same name. The notice gives the command that restores each."""
    nodes = c.eksctl_managed_nodegroup(c.eksctl_cluster("shop")[0], "managed")
    name = "AmazonSSMManagedInstanceCore"
    arn = c.a.arn("iam", f"policy/platform/{name}")
    ours = c.a.add("attached-policy", f"{nodes.role.id} {arn}", PolicyName=name, PolicyArn=arn)
    ours.parent = nodes.role
    for policy in (c.attached_policy(nodes.role, name), ours):
        c.must_remove(policy, when=lambda: nodes.node.gone)
        c.must_tell(f"--policy-arn {policy['PolicyArn']}")
    c.must_finish(nodes.stack)
    c.deaf_until_failure(nodes.stack)
    c.eksctl_delete(nodes.stack)


def protected_network_does_not_shield_its_tenants(c: Case) -> None:
    """The VPC's stack stands, is protected, and is outside the pattern. Short-lived clusters in it are still helped."""
    c.parameters["StackNamePattern"] = "eksctl-ci-*"
    net = c.network()
    c.stack("network", *net.waves)["EnableTerminationProtection"] = True
    cluster, stack = c.eksctl_cluster("ci-7", net)
    nodes = c.eksctl_nodegroup(cluster, "workers")
    c.must_remove(c.leak(nodes.node, [nodes.group], "ci-7"), when=lambda: nodes.node.gone)
    c.must_remove(*c.classic_balancer(net, "ci-7").parts, when=cluster.is_gone)
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_finish_first_try(nodes.stack, stack)
    c.eksctl_delete(nodes.stack, stack)


def protected_cluster_stack_does_not_shield_its_nodegroups_leak(c: Case) -> None:
    """eksctl lifts a stack's protection just before it deletes that stack, so the cluster's is still on."""
    cluster, stack = c.eksctl_cluster("shop")
    stack["EnableTerminationProtection"] = True
    nodes = c.eksctl_nodegroup(cluster, "workers")
    c.must_remove(c.leak(nodes.node, [nodes.group, cluster.group], "shop"), when=lambda: nodes.node.gone)
    c.must_finish_first_try(nodes.stack)
    c.eksctl_delete(nodes.stack)


def nodegroup_was_missing_from_aws_auth(c: Case) -> None:
    """EKS lists the health issue AccessDenied when nodes cannot join their cluster. That says nothing about whoever
    deleted the nodegroup, so its leak is cleared and it is retried."""
    cluster = c.cluster("shop", c.network())
    groups = [cluster.group]
    nodegroup, node = c.managed_nodegroup(cluster, "workers", groups, ssh=True)
    message = "Your worker nodes do not have access to the cluster. Verify the node instance role in aws-auth."
    issue = {"code": "AccessDenied", "message": message, "resourceIds": []}
    c.once(lambda: nodegroup["status"] == "DELETE_FAILED", lambda: nodegroup["health"]["issues"].append(issue))
    c.must_remove(c.leak(node, groups), when=lambda: node.gone)
    c.must_finish(nodegroup)
    deliver = c.a.on_event
    c.a.on_event = lambda event: c.after(600, lambda: deliver(event))
    c.terraform_destroy([nodegroup])


def cilium_has_its_own_name_for_the_cluster(c: Case) -> None:
    """Cilium tags interfaces with its mesh name, which need not be the EKS name. A terminated node's leak in the
    deleted cluster's own group still goes, and the group with it."""
    net = c.network()
    cluster = c.cluster("shop", net)
    nodegroup, node = c.managed_nodegroup(cluster, "workers", [cluster.group])
    tags = {"io.cilium/cilium-managed": "true", "io.cilium/cluster-name": "mesh-eu-1"}
    leaked = c.attach(c.interface(net.subnets[0], [cluster.group], f"Cilium-CNI ({node.id})", tags), node, leaks=True)
    c.must_remove(leaked, when=lambda: node.gone)
    c.may_remove(cluster.group, when=cluster.is_gone)
    c.must_finish(cluster.group)
    c.terraform_destroy([nodegroup], [cluster.thing])


def eksctl_cluster_is_deleted_in_the_console(c: Case) -> None:
    """eksctl gives every stack termination protection, and nobody has lifted it. The deleted cluster's balancer goes on
    billing, so a notice names it."""
    cluster, stack = c.eksctl_cluster("shop")
    stack["EnableTerminationProtection"] = True
    balancer = c.classic_balancer(cluster.network, "shop")
    c.may_remove(*balancer.parts, when=cluster.is_gone)
    c.must_tell(balancer.thing)
    c.a.delete(cluster.thing, "operator")
