"""`drain` and `guard --drain` on clusters and destroys as people really have them. Run with `run --suite
ordinary.py`."""

import fcntl
import json
import re
import select
import shlex
import signal
import socket
import subprocess
import threading
import time

import trials
import workloads as w
from account import REGION
from moto.core import DEFAULT_ACCOUNT_ID
from moto.eks.models import eks_backends
from scenes import (
    KEEP,
    NODE,
    TOFU_DESTROY,
    add_kind,
    add_pod,
    as_the_action_runs,
    control,
    finish,
    is_ending,
    kubectl,
    patch,
    restore,
    service,
    slow_clean_up,
    spawn,
    use_tofu,
)
from trials import CLUSTER, DRAIN, FRONTS, Trial, demand, soon, trial

trials.TRIALS.clear()


@trial
def karpenter_has_node_overlays(t: Trial) -> None:
    """Karpenter's chart also installs NodeOverlay, as v1alpha1 of the same group. That makes no difference."""
    add_kind(t, "karpenter.sh", "NodeOverlay", "v1alpha1", "Cluster")
    status, _ = t.run(*DRAIN)
    demand(status == 0 and t.inside.node_state() == "terminated", "the drain passes, and waits for the node")


@trial
def tofu_lacks_a_variable(t: Trial) -> None:
    """`tofu plan -destroy` would have shown that the destroy cannot start. So the cluster stays in service."""
    use_tofu(t, 'variable "password" { type = string }\n')
    status, output = t.run("guard", "--drain", "--", *TOFU_DESTROY, limit_s=240)
    demand(status == 1 and "No value for required variable" in output, "the destroy is refused before it begins")
    demand(t.stand(*FRONTS, w.POOL), "the cluster is still in service")


@trial
def tofu_plan_is_stale(t: Trial) -> None:
    """The state was written after the plan was saved, so its apply is refused. The cluster stays in service."""
    use_tofu(t)
    planned = ("tofu", "plan", "-destroy", "-out=saved", "-input=false", "-no-color")
    demand(t.run("guard", "--", *planned, limit_s=240)[0] == 0, "a plan is saved")
    state = t.plane.folder / "terraform.tfstate"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"serial": 2}))
    status, output = t.run("guard", "--drain", "--", "tofu", "apply", "-no-color", "saved", limit_s=240)
    demand(status == 1 and "Saved plan is stale" in output, "the apply is refused before it begins")
    demand(t.stand(*FRONTS, w.POOL), "the cluster is still in service")


@trial
def tofu_state_is_locked(t: Trial) -> None:
    """A colleague's run holds the state's lock, so neither a destroy nor a saved plan can start. The cluster stays in
    service."""
    use_tofu(t)
    planned = ("tofu", "plan", "-destroy", "-out=saved", "-input=false", "-no-color")
    demand(t.run("guard", "--", *planned, limit_s=240)[0] == 0, "a plan is saved")
    with (t.plane.folder / "terraform.tfstate").open("r+") as state:
        fcntl.lockf(state, fcntl.LOCK_EX)
        for command in (TOFU_DESTROY, ("tofu", "apply", "-no-color", "saved")):
            status, output = t.run("guard", "--drain", "--", *command, limit_s=240)
            demand(status == 1 and "acquiring the state lock" in output, "the command is refused before it begins")
            demand(t.stand(*FRONTS, w.POOL), "the cluster is still in service")
    status, _ = t.run("guard", "--drain", "--", "tofu", "apply", "-no-color", "saved", limit_s=240)
    t.account.calls[:] = [it for it in t.account.calls if it.client == "janitor"]
    demand(status == 0 and t.are_gone(*FRONTS), "once the lock has gone, the same plan permits the drain")


@trial
def tofu_looks_up_the_balancer(t: Trial) -> None:
    """The usual way to point DNS at an Ingress. After a drain the look-up finds nothing, so the plan must come
    first."""
    look_up = 'data "aws_lb" "front" { tags = { "ingress.k8s.aws/stack" = "web/front" } }\n'
    use_tofu(t, look_up + 'output "address" { value = data.aws_lb.front.dns_name }\n')
    status, _ = t.run("guard", "--drain", "--", *TOFU_DESTROY, limit_s=400)
    t.account.calls[:] = [it for it in t.account.calls if it.client == "janitor"]
    demand(t.inside.balancers_in_aws() == [], "the cluster was drained")
    demand(status == 0 and not t.account.eks.list_clusters()["clusters"], "the destroy passes")


@trial
def tofu_destroys_a_namesake_in_another_region(t: Trial) -> None:
    """The state's ARN is in us-east-1, and the shell's region has production under the same name. That one stays."""
    namesake = eks_backends[DEFAULT_ACCOUNT_ID]["us-east-1"].create_cluster(
        name=CLUSTER, role_arn=t.cluster.role_arn, resources_vpc_config={"subnetIds": []}
    )
    namesake.endpoint = t.account.endpoint.replace("http:", "https:")
    use_tofu(t, region="us-east-1")
    t.run("guard", "--drain", "--cluster", CLUSTER, "--", *TOFU_DESTROY, limit_s=300)
    t.account.calls[:] = [it for it in t.account.calls if it.client == "janitor"]
    print("  us-east-1 now has", list(eks_backends[DEFAULT_ACCOUNT_ID]["us-east-1"].clusters))
    demand(t.stand(*FRONTS, w.POOL), f"the cluster in {REGION} is still in service")


@trial
def action_runs_a_tofu_that_only_reads(t: Trial) -> None:
    """The same command, as the GitHub Action wraps it, gets the same answer."""
    use_tofu(t, mode="data")
    script = as_the_action_runs(" ".join(TOFU_DESTROY))
    t.run("guard", "--cluster", CLUSTER, "--drain", "--yes", "--", *script, limit_s=240)
    demand(t.stand(*FRONTS, w.POOL), "the cluster is still in service")


@trial
def guard_dry_run_shows_the_drain(t: Trial) -> None:
    """A careful owner tries `guard --drain --dry-run` first. It changes nothing, and lists what the drain would
    delete."""
    _, output = t.run("guard", "--drain", "--yes", "--dry-run", "--cluster", CLUSTER, "--", "/bin/true")
    demand(t.only_read(), "nothing was changed")
    demand("nodepool" in output.lower() and "drain" in output, "it says that it would drain, and end the NodePool")


@trial
def fence_outlives_a_killed_guard(t: Trial) -> None:
    """The runner dies. Whoever deploys next is given a command that works, and preflight names the fence."""
    child = spawn(
        t, "guard", "--drain", "--yes", "--cluster", CLUSTER, "--", "/bin/sh", "-c", "echo > started; /bin/sleep 99"
    )
    soon((t.plane.folder / "started").exists, 120)
    finish(child, signal.SIGKILL)
    refusal = kubectl(t, "create", "ingress", "new", "--namespace=web", "--rule=/=app:80").stderr
    print("     ", refusal.strip())
    _, output = t.run("preflight", "--cluster", CLUSTER)
    status, _ = t.run(*shlex.split(re.search("`eks-janitor (.*)`", refusal)[1]))
    print(f"  its command works: {status == 0}; preflight names the fence: {'fence' in output}")
    demand(status == 0 and "fence" in output, "the refusal's command lifts it, and preflight names it")


@trial
def policy_engine_runs_on_karpenters_node(t: Trial) -> None:
    """Kyverno's webhook checks deletions, and all its pods are on the NodePool. The destroy passes after the drain, or
    else the drain does not say that all is well. Its slice has no port, so the address is never dialled."""
    pod = add_pod(t, "data", "kyverno", {"app": "kyverno"})
    t.inside.install(
        service("kyverno", "data"), "Service", spec={"ports": [{"port": 443}], "selector": {"app": "kyverno"}}
    )
    slice_path = "/apis/discovery.k8s.io/v1/namespaces/data/endpointslices/kyverno"
    endpoints = [{"addresses": ["192.0.2.1"], "conditions": {"ready": True}, "nodeName": NODE}]
    labels = {"labels": {"kubernetes.io/service-name": "kyverno"}}
    t.inside.install(slice_path, "EndpointSlice", labels, addressType="IPv4", endpoints=endpoints)
    hook = {
        "name": "validate.kyverno.svc-fail",
        "clientConfig": {"service": {"namespace": "data", "name": "kyverno"}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE", "UPDATE", "DELETE"],
                "resources": ["namespaces"],
            }
        ],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    t.inside.install(
        w.WEBHOOK.replace("aws-load-balancer-webhook", "kyverno"), "ValidatingWebhookConfiguration", webhooks=[hook]
    )

    def evict() -> None:
        if not t.stand(w.NODE_CLAIM):
            t.plane.call("DELETE", slice_path)
            t.plane.call("DELETE", f"{pod}?gracePeriodSeconds=0")

    control(t, evict)
    status, _ = t.run(*DRAIN)
    if t.plane.get(slice_path):
        return print("  ok: the webhook's node was left")
    done = subprocess.run(t.destroy(25), capture_output=True, text=True)
    print("     ", done.stderr.strip())
    demand(done.returncode == 0 or status == 1, "the destroy passes after a drain that said so")
    return None


@trial
def kept_namespace_has_only_pods(t: Trial) -> None:
    """The database's namespace is marked, and its pod runs on Karpenter's node. A keep mark anywhere refuses the
    whole drain."""
    patch(t, "/api/v1/namespaces/data", {"metadata": {"labels": KEEP}})
    add_pod(t, "data", "pg-0", {"app": "pg"})
    status, output = t.run(*DRAIN)
    demand(t.only_read() and t.stand(*FRONTS, w.POOL, w.NODE_CLAIM), "nothing was changed")
    demand(status == 1 and "eks-janitor/keep" in output and "data" in output, "the mark and its namespace are named")


@trial
def controller_is_starting(t: Trial) -> None:
    """Its pod was just moved, and is ready 25 s into the drain. Its finalizers are left to it, and no balancer is
    orphaned."""
    labels = {"app.kubernetes.io/name": "aws-load-balancer-controller"}
    pod = add_pod(t, "kube-system", "controller", labels)
    waiting = {
        "name": "it",
        "image": "none",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": {"waiting": {"reason": "ContainerCreating"}},
    }
    patch(t, f"{pod}/status", {"status": {"phase": "Pending", "containerStatuses": [waiting]}})
    patch(t, f"{w.CONTROLLER}/status", {"status": {"readyReplicas": 0, "availableReplicas": 0}})
    is_ready = threading.Event()
    slow_clean_up(t, is_ready.is_set)

    def start() -> None:
        soon(lambda: is_ending(t, w.INGRESS), 90)
        if not t.inside.ended.wait(25):
            t.plane.call("PATCH", f"{w.CONTROLLER}/status", {"status": {"readyReplicas": 1, "availableReplicas": 1}})
            is_ready.set()

    threading.Thread(target=start, daemon=True).start()
    t.run("drain", "--cluster", CLUSTER, "--yes", "--timeout", "90s")
    demand(t.inside.balancers_in_aws() == [], "no balancer is orphaned")


@trial
def network_drops_for_ten_seconds(t: Trial) -> None:
    """A VPN reconnects while the balancers go. The drain has minutes left, so it goes on."""
    relay, is_down, is_over = socket.create_server(("127.0.0.1", 0)), threading.Event(), threading.Event()

    def carry(near: socket.socket) -> None:
        with near, socket.create_connection(("127.0.0.1", t.plane.port)) as far:
            try:
                while not is_down.is_set():
                    for ready in select.select([near, far], [], [], 0.2)[0]:
                        if not (data := ready.recv(65536)):
                            return
                        (far if ready is near else near).sendall(data)
            except OSError:
                return

    def drop() -> None:
        soon(lambda: all(is_ending(t, it) for it in FRONTS), 90)
        time.sleep(4)
        is_down.set()
        time.sleep(10)
        is_down.clear()
        is_over.set()

    control(
        t, lambda: [threading.Thread(target=carry, args=[relay.accept()[0]], daemon=True).start() for _ in iter(int, 1)]
    )
    threading.Thread(target=drop, daemon=True).start()
    slow_clean_up(t, is_over.is_set)
    t.cluster.endpoint = f"https://127.0.0.1:{relay.getsockname()[1]}"
    status, _ = t.run("drain", "--cluster", CLUSTER, "--yes", "--timeout", "2m")
    demand(status == 0 and t.are_gone(*FRONTS, w.POOL), "the drain passes")


@trial
def restore_after_a_second_drain(t: Trial) -> None:
    """The cluster was drained and restored once before. Since then an Ingress was edited and a Service retired. The
    lifting's file gives back the cluster as it was before the last drain."""
    patch(t, w.POOL, {"metadata": {"labels": {"app.kubernetes.io/managed-by": "eks"}}})
    t.inside.install(service("debug"), "Service", spec={"type": "LoadBalancer", "ports": [{"port": 22}]})
    t.run(*DRAIN)
    demand(restore(t).returncode == 0 and t.stand(*FRONTS), "the first restore works")
    patch(t, w.INGRESS, {"metadata": {"annotations": {"alb.ingress.kubernetes.io/inbound-cidrs": "10.0.0.0/8"}}})
    patch(t, w.SERVICE, {"spec": {"ports": [{"port": 443}]}})
    t.plane.call("DELETE", service("debug"))
    soon(lambda: len(t.inside.balancers) == len(FRONTS))
    t.run(*DRAIN)
    restore(t)
    is_limited = "alb.ingress.kubernetes.io/inbound-cidrs" in t.plane.get(w.INGRESS)["metadata"]["annotations"]
    ports = [it["port"] for it in t.plane.get(w.SERVICE)["spec"]["ports"]]
    print(
        f"  inbound-cidrs is there: {is_limited}; ports: {ports}; the retired Service is back: "
        f"{t.stand(service('debug'))}"
    )
    demand(is_limited and ports == [443] and t.are_gone(service("debug")), "it is as it was before the last drain")


if __name__ == "__main__":
    trials.main()
