"""What runs in the cluster: its objects, and stand-ins for the controllers that tie them to AWS."""

import threading
import time
from collections.abc import Callable

import boto3
from account import REGION, Account, tagged, tags
from control_plane import ControlPlane, Json

INGRESS = "/apis/networking.k8s.io/v1/namespaces/web/ingresses/front"
SERVICE = "/api/v1/namespaces/web/services/tcp"
GATEWAY = "/apis/gateway.networking.k8s.io/v1/namespaces/web/gateways/edge"
POOL, NODE_CLAIM = "/apis/karpenter.sh/v1/nodepools/default", "/apis/karpenter.sh/v1/nodeclaims/default-x1"
DATABASE = "/apis/rds.services.k8s.aws/v1/namespaces/data/dbinstances/orders"
VOLUME_CLAIM, INNER_SERVICE = "/api/v1/namespaces/data/persistentvolumeclaims/pg", "/api/v1/namespaces/data/services/pg"
WEBHOOK = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/aws-load-balancer-webhook"
CONTROLLER = "/apis/apps/v1/namespaces/kube-system/deployments/aws-load-balancer-controller"

# Path, kind, spec, the controller's finalizer, and the prefix of its tags.
FRONTS = [
    (
        INGRESS,
        "Ingress",
        {"ingressClassName": "alb", "defaultBackend": {"service": {"name": "tcp", "port": {"number": 80}}}},
        "ingress.k8s.aws/resources",
        "ingress.k8s.aws",
    ),
    (
        SERVICE,
        "Service",
        {"type": "LoadBalancer", "loadBalancerClass": "service.k8s.aws/nlb", "ports": [{"port": 80}]},
        "service.k8s.aws/resources",
        "service.k8s.aws",
    ),
    (GATEWAY, "Gateway", {"gatewayClassName": "alb"}, "gateway.k8s.aws/alb", "gateway.k8s.aws.alb"),
]
CUSTOM_KINDS = [
    ("gateway.networking.k8s.io", "Gateway", "Namespaced"),
    ("rds.services.k8s.aws", "DBInstance", "Namespaced"),
    ("karpenter.sh", "NodePool", "Cluster"),
    ("karpenter.sh", "NodeClaim", "Cluster"),
]
# AWS takes a while to remove a balancer or a node, so the order of a drain matters.
CLEAN_UP_S = 3


class Workloads:
    def __init__(self, plane: ControlPlane, account: Account, cluster: str, subnets: list[str]) -> None:
        self.plane, self.account, self.cluster, self.subnets = plane, account, cluster, subnets
        self.elbv2 = boto3.Session("test", "test", region_name=REGION).client(
            "elbv2", endpoint_url=f"http://127.0.0.1:{account.moto_port}"
        )
        self.balancers: dict[str, str] = {}
        self.target_groups: dict[str, str] = {}
        self.deleted_at: dict[str, float] = {}
        self.gitops, self.ended = False, threading.Event()

    def create(self, path: str, kind: str, metadata: Json | None = None, **fields: object) -> Json | None:
        parts = path.split("/")
        version = "/".join(parts[2:4]) if parts[1] == "apis" else "v1"
        body = {"apiVersion": version, "kind": kind, "metadata": {"name": parts[-1], **(metadata or {})}, **fields}
        answer = self.plane.call("POST", path.rpartition("/")[0], body)
        return answer.json() if answer.ok else None

    def install(self, *arguments: object, **fields: object) -> Json:
        for _ in range(40):
            if made := self.create(*arguments, **fields):
                return made
            time.sleep(0.25)
        raise RuntimeError(f"the API server refuses {arguments[0]}")

    def start(self) -> None:
        for group, kind, scope in CUSTOM_KINDS:
            schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            version = {"name": "v1", "served": True, "storage": True, "schema": schema}
            self.install(
                f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{kind.lower()}s.{group}",
                "CustomResourceDefinition",
                {"annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
                spec={
                    "group": group,
                    "scope": scope,
                    "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                    "versions": [version],
                },
            )
        rbac = "rbac.authorization.k8s.io"
        role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"}
        subjects = [{"apiGroup": rbac, "kind": "Group", "name": "operators"}]
        self.install(
            f"/apis/{rbac}/v1/clusterrolebindings/operators", "ClusterRoleBinding", roleRef=role, subjects=subjects
        )
        for namespace in ("web", "data"):
            self.install(f"/api/v1/namespaces/{namespace}", "Namespace")
        for path, kind, spec, *_ in FRONTS:
            self.install(path, kind, spec=spec)
        self.install(INNER_SERVICE, "Service", spec={"ports": [{"port": 5432}]})
        storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        self.install(VOLUME_CLAIM, "PersistentVolumeClaim", spec=storage)
        self.install(DATABASE, "DBInstance", {"finalizers": ["finalizers.rds.services.k8s.aws/DBInstance"]})
        labels = {"app.kubernetes.io/name": "aws-load-balancer-controller"}
        pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "controller", "image": "none"}]}}
        self.install(
            CONTROLLER, "Deployment", {"labels": labels}, spec={"selector": {"matchLabels": labels}, "template": pod}
        )
        ready = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 1)
        self.plane.call("PATCH", f"{CONTROLLER}/status", {"status": ready}).raise_for_status()
        self.start_node()
        self.plane.start_controllers()
        self.reconcile_balancers()
        for controller in (self.reconcile_balancers, self.reconcile_node, self.reconcile_git):
            threading.Thread(target=self.repeat, args=[controller], daemon=True).start()

    def start_node(self) -> None:
        pairs = {f"kubernetes.io/cluster/{self.cluster}": "owned", "karpenter.sh/nodepool": "default"}
        placed = {"SubnetId": self.subnets[0], **tagged("instance", pairs)}
        self.node = self.account.ec2.run_instances(ImageId="ami-12345678", MinCount=1, MaxCount=1, **placed)[
            "Instances"
        ][0]["InstanceId"]
        uid = self.install(POOL, "NodePool")["metadata"]["uid"]
        owner = {
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "name": "default",
            "uid": uid,
            "blockOwnerDeletion": True,
        }
        metadata = {
            "ownerReferences": [owner],
            "finalizers": ["karpenter.sh/termination"],
            "labels": {"karpenter.sh/nodepool": "default"},
        }
        self.install(NODE_CLAIM, "NodeClaim", metadata, status={"providerID": f"aws:///{REGION}a/{self.node}"})

    def uninstall_balancer_controller(self) -> None:
        """Its webhook stays, as it does when the pods go with their nodes, and now refuses every change to an
        Ingress."""
        self.plane.call("DELETE", CONTROLLER)
        self.install(
            "/api/v1/namespaces/kube-system/services/aws-load-balancer-webhook-service",
            "Service",
            spec={"ports": [{"port": 443}]},
        )
        hook = {
            "name": "vingress.elbv2.k8s.aws",
            "clientConfig": {"service": {"namespace": "kube-system", "name": "aws-load-balancer-webhook-service"}},
            "rules": [
                {
                    "apiGroups": ["networking.k8s.io"],
                    "apiVersions": ["v1"],
                    "operations": ["CREATE", "UPDATE"],
                    "resources": ["ingresses"],
                }
            ],
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        labels = {"labels": {"app.kubernetes.io/name": "aws-load-balancer-controller"}}
        self.install(WEBHOOK, "ValidatingWebhookConfiguration", labels, webhooks=[hook])

    def repeat(self, controller: Callable[[], None]) -> None:
        while not self.ended.wait(0.5):
            try:
                controller()
            except OSError:
                continue

    def is_due(self, it: Json) -> bool:
        return time.monotonic() - self.deleted_at.setdefault(it["metadata"]["uid"], time.monotonic()) > CLEAN_UP_S

    def reconcile_balancers(self) -> None:
        if not self.plane.get(CONTROLLER):
            return
        for path, kind, _, finalizer, prefix in FRONTS:
            if not (it := self.plane.get(path)):
                continue
            if "deletionTimestamp" not in it["metadata"] and path not in self.balancers:
                if self.plane.call("PATCH", path, {"metadata": {"finalizers": [finalizer]}}).ok:
                    self.make_balancer(path, kind, prefix)
            elif "deletionTimestamp" in it["metadata"] and self.is_due(it):
                if arn := self.balancers.pop(path, None):
                    with self.account.lock:
                        self.elbv2.delete_load_balancer(LoadBalancerArn=arn)
                        self.elbv2.delete_target_group(TargetGroupArn=self.target_groups.pop(path))
                self.plane.call("PATCH", path, {"metadata": {"finalizers": None}})

    def make_balancer(self, path: str, kind: str, prefix: str) -> None:
        name = path.rpartition("/")[2]
        pairs = {
            "elbv2.k8s.aws/cluster": self.cluster,
            f"{prefix}/stack": f"web/{name}",
            f"{prefix}/resource": "LoadBalancer",
        }
        with self.account.lock:
            made = self.elbv2.create_load_balancer(
                Name=f"k8s-web-{name}-0a1b2c3d4e",
                Subnets=self.subnets,
                Tags=tags(pairs),
                Type="network" if kind == "Service" else "application",
            )["LoadBalancers"][0]
            arn, listens = made["LoadBalancerArn"], {"Protocol": "TCP" if kind == "Service" else "HTTP", "Port": 80}
            group = self.elbv2.create_target_group(
                Name=made["LoadBalancerName"], VpcId=made["VpcId"], TargetType="ip", Tags=tags(pairs), **listens
            )["TargetGroups"][0]["TargetGroupArn"]
            forward = [{"Type": "forward", "TargetGroupArn": group}]
            self.elbv2.create_listener(LoadBalancerArn=arn, DefaultActions=forward, **listens)
        self.balancers[path], self.target_groups[path] = arn, group
        if kind == "Gateway":
            self.plane.call("PATCH", path, {"status": {"addresses": [{"type": "Hostname", "value": made["DNSName"]}]}})
        else:
            self.plane.call(
                "PATCH", f"{path}/status", {"status": {"loadBalancer": {"ingress": [{"hostname": made["DNSName"]}]}}}
            )

    def reconcile_node(self) -> None:
        """The balancer controller runs on Karpenter's node, and is evicted as soon as that begins to go."""
        if (claim := self.plane.get(NODE_CLAIM)) and "deletionTimestamp" in claim["metadata"]:
            self.plane.call("DELETE", CONTROLLER)
            if self.is_due(claim):
                with self.account.lock:
                    self.account.ec2.terminate_instances(InstanceIds=[self.node])
                self.plane.call("PATCH", NODE_CLAIM, {"metadata": {"finalizers": None}})

    def reconcile_git(self) -> None:
        """Stands for Argo CD, Flux or any operator: it puts back what is missing."""
        if self.gitops:
            for path, kind, spec, *_ in FRONTS:
                self.create(path, kind, spec=spec)
            self.create(POOL, "NodePool")

    def balancers_in_aws(self) -> list[str]:
        with self.account.lock:
            return [it["LoadBalancerName"] for it in self.elbv2.describe_load_balancers()["LoadBalancers"]]

    def node_state(self) -> str:
        with self.account.lock:
            return self.account.ec2.describe_instances(InstanceIds=[self.node])["Reservations"][0]["Instances"][0][
                "State"
            ]["Name"]
