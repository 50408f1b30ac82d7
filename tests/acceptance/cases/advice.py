"""Whoever is still stuck gets the step that ends it. The rig has no Kubernetes: a failure there is an exit status
of 1."""

from rig.builders import Case
from rig.scenes import IN_KUBERNETES, STILL_UP, fails_in_kubernetes, quick_cluster, stuck_terraform, way_is_clear
from rig.story import Run
from rig.template import ACCOUNT
from rig.wire import AwsError


def access_goes_before_the_charts_guarded(c: Case) -> None:
    """The caller's access entry and the nodegroup go, and the charts are then refused. The cluster, a Karpenter node
    and a balancer bill on. Say so, and that the cause may be inside the cluster. Only the guard can: without the
    command's failure, this looks like a move to Karpenter."""
    cluster = quick_cluster(c, "shop", c.network())
    nodegroup, node = c.managed_nodegroup(cluster, "system", [cluster.group])
    c.controller_balancer(cluster.network, "shop", targets=[node])
    c.karpenter_node(cluster)
    c.must_tell_one_of(*STILL_UP)
    c.must_tell_one_of(*IN_KUBERNETES, "access entr")
    c.guarded("--cluster", "shop", status=1)
    c.begin(fails_in_kubernetes(c, nodegroup))


def ingress_outlives_its_controller(c: Case) -> None:
    """The controller and its nodes are gone, and the Ingress has been terminating since. Deleting it again does
    nothing: its finalizer must come off. AWS shows a controller's balancer in a cluster with no node to run it."""
    cluster = quick_cluster(c, "shop", c.network())
    nodegroup, node = c.managed_nodegroup(cluster, "workers", [cluster.group])
    c.must_tell(c.controller_balancer(cluster.network, "shop", targets=[node]).thing, "web/front", "finalizer")
    c.begin(fails_in_kubernetes(c, nodegroup))
    c.operator_runs("preflight", "--cluster", "shop", status=1, after_s=1200)


def eksctl_cannot_reach_a_private_endpoint(c: Case) -> None:
    """eksctl times out listing Services and exits before any stack is deleted. EKS itself shows that the endpoint is
    private, and `--force` is safe under the guard, which clears the balancers afterwards."""
    cluster, _ = c.eksctl_cluster("shop")
    cluster.thing["resourcesVpcConfig"].update(endpointPublicAccess=False, endpointPrivateAccess=True)
    c.classic_balancer(cluster.network, "shop", [c.eksctl_nodegroup(cluster, "workers").node])
    c.must_tell_one_of(*STILL_UP)
    c.must_tell_one_of("private", "--force")
    c.guarded("--cluster", "shop", status=1)
    c.begin(fails_in_kubernetes(c))


def cdk_is_denied_a_cluster_that_never_was(c: Case) -> None:
    """Creation failed, so the handler is asked to delete a made-up name that its role does not cover. The caller's
    rights play no part, as the denial shows, and no such cluster exists: the way out is to retain that resource."""
    net = c.network()
    name = "platform-Eks-1AB-Cluster-2CD"
    denial = (
        "Received response status [FAILED] from custom resource. Message returned: User: "
        f"arn:aws:sts::{ACCOUNT}:assumed-role/platform-ClusterCreationRole-3EF/AWSCDK.EKSCluster.Delete.1a2b3c4d "
        f"is not authorized to perform: eks:DeleteCluster on resource: {c.a.arn('eks', f'cluster/{name}')}"
    )
    phantom = c.a.add("other", name, ResourceType="Custom::AWSCDK-EKS-Cluster")
    c.refuse(phantom, AwsError("Internal", denial))
    child = c.cdk_stack("platform-Eks-1AB", {"Cluster": phantom})
    root = c.cdk_stack("platform", {"Eks": child}, *net.waves)
    root["stops_at_failure"] = True
    c.must_tell("--retain-resources")
    c.must_not_tell("whoever began its deletion was not authorised")
    c.eksctl_delete(root)


def capability_that_nobody_deletes(c: Case) -> None:
    """EKS refuses the cluster for a capability, the tool gives up, and the cluster bills. The refusal's own record
    has the cause. The rig lists no capabilities, so the advice can be no more than the command that does."""
    cluster = quick_cluster(c, "shop", c.network())
    error = AwsError("ResourceInUseException", "Cluster has capabilities attached", 409)

    def refuse() -> AwsError:
        c.a.trail("eks", "DeleteCluster", "terraform", {"name": "shop"}, error)
        return error

    cluster.thing.refusal = refuse
    c.must_tell_one_of("list-capabilities", "delete-capability")
    c.terraform_destroy([cluster.thing], patience_s=60)


def karpenter_nodes_come_with_the_flag_that_ends_them(c: Case) -> None:
    """The step must not be the command that has just failed."""
    cluster = c.cluster("shop", c.network())
    c.controller_balancer(cluster.network, "shop", targets=[node := c.karpenter_node(cluster)])
    c.must_tell(node, "--terminate-orphan-nodes")
    c.terraform_destroy([cluster.thing])
    c.operator_runs("fix", "--cluster", "shop", "--yes", status=1)


def live_cluster_has_a_failed_nodegroup_stack(c: Case) -> None:
    """eksctl's last lines name neither. The person asks about the cluster, and must get to the stack."""
    cluster, stack = c.eksctl_cluster("shop")
    nodes = c.eksctl_nodegroup(cluster, "workers")
    c.leak(nodes.node, [nodes.group], "shop")
    c.must_tell(nodes.stack["StackName"])
    c.eksctl_delete(nodes.stack, stack)
    c.operator_does(Run(["explain", "--cluster", "shop"], (1,)), after_s=5400)


def all_clear_means_that_the_destroy_passes(c: Case) -> None:
    """A rule in the default group names Terraform's node group, in a VPC that the operator says is going."""
    net, nodes = stuck_terraform(c)
    way_is_clear(c, [nodes], *net.terraform_waves)
    c.operator_runs("fix", "--vpc", net.vpc.id, "--being-deleted", "--yes", status=0)
