"""`eks-janitor drain` and `guard --drain` against a real Kubernetes API server. Each trial gets a new cluster."""

import argparse
import base64
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import workloads as w
from account import REGION, Account
from control_plane import OPERATOR, OUTSIDER, SECRET, ControlPlane, free_port, kubeconfig
from moto.core import DEFAULT_ACCOUNT_ID
from moto.core.model_instances import reset_model_data
from moto.eks.models import eks_backends
from moto.moto_api._internal.models import moto_api_backend

CLUSTER = "shop"
DRAIN = ("drain", "--cluster", CLUSTER, "--yes", "--timeout", "45s")
FRONTS = (w.INGRESS, w.SERVICE, w.GATEWAY)
DATA = (w.DATABASE, w.VOLUME_CLAIM, w.INNER_SERVICE)
TRIALS: dict[str, Callable[["Trial"], None]] = {}


class Shortfall(Exception):
    pass


def demand(condition: object, claim: str) -> None:
    if not condition:
        raise Shortfall(claim)
    print(f"  ok: {claim}", flush=True)


def soon(condition: Callable[[], object], seconds: float = 45) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.5)
    return bool(condition())


class Trial:
    def __init__(self, janitor: Path, account: Account, plane: ControlPlane) -> None:
        self.janitor, self.account, self.plane = janitor, account, plane
        vpc = account.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        subnets = [
            account.ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{n}.0/24", AvailabilityZone=REGION + zone)["Subnet"][
                "SubnetId"
            ]
            for n, zone in enumerate("ab")
        ]
        role = f"arn:aws:iam::{DEFAULT_ACCOUNT_ID}:role/{CLUSTER}"
        account.eks.create_cluster(
            name=CLUSTER, roleArn=role, version="1.34", resourcesVpcConfig={"subnetIds": subnets}
        )
        self.cluster = eks_backends[DEFAULT_ACCOUNT_ID][REGION].clusters[CLUSTER]
        self.cluster.resources_vpc_config.update(vpcId=vpc, endpointPublicAccess=True)
        self.cluster.endpoint = plane.endpoint
        self.cluster.certificate_authority = {"data": base64.b64encode(plane.authority.read_bytes()).decode()}
        self.inside = w.Workloads(plane, account, CLUSTER, subnets)
        # The user's current context is another cluster's, as it so often is.
        self.other_cluster = socket.create_server(("127.0.0.1", 0))
        self.other_cluster.setblocking(False)
        (plane.folder / "users.kubeconfig").write_text(
            kubeconfig(f"http://127.0.0.1:{self.other_cluster.getsockname()[1]}")
        )

    def run(self, *arguments: str, key: str = OPERATOR, limit_s: int = 150) -> tuple[int, str]:
        """With no `aws` or `kubectl` on the path."""
        env = {
            "PATH": str(self.plane.folder),
            "HOME": str(self.plane.folder),
            "KUBECONFIG": str(self.plane.folder / "users.kubeconfig"),
            "AWS_ENDPOINT_URL": self.account.endpoint,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        print("  $ eks-janitor", *arguments, flush=True)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        try:
            done = subprocess.run(
                [self.janitor, *arguments], env=env, cwd=self.plane.folder, text=True, timeout=limit_s, **streams
            )
        except subprocess.TimeoutExpired:
            raise Shortfall(f"it ends in {limit_s} s") from None
        print(*(f"      {line}" for line in done.stdout.splitlines()), sep="\n", flush=True)
        return done.returncode, done.stdout

    def stand(self, *paths: str) -> bool:
        return all((it := self.plane.get(path)) and "deletionTimestamp" not in it["metadata"] for path in paths)

    def are_gone(self, *paths: str) -> bool:
        return not any(map(self.plane.get, paths))

    def only_read(self) -> bool:
        return all(
            verb in ("get", "list", "watch") or kind.endswith("reviews") for verb, kind in self.plane.operators_calls()
        )

    def destroy(self, patience_s: int) -> list[str]:
        """What Terraform does to a namespace that it owns."""
        kubectl = [str(self.plane.programs / "kubectl"), "--kubeconfig", str(self.plane.kubeconfig)]
        return [*kubectl, "delete", "namespace", "web", f"--timeout={patience_s}s"]

    def always(self) -> None:
        demand(
            not any(it.is_write and not it.action.startswith("Lookup") for it in self.account.calls),
            "it changed nothing in AWS itself",
        )
        demand(not any(kind == "secrets" for _, kind in self.plane.operators_calls()), "it read no secret")
        try:
            self.other_cluster.accept()
        except BlockingIOError:
            return
        raise Shortfall("it leaves the current context alone")


def trial(function: Callable[[Trial], None]) -> Callable[[Trial], None]:
    TRIALS[function.__name__] = function
    return function


@trial
def gitops_puts_everything_back(t: Trial) -> None:
    t.inside.gitops = True
    status, _ = t.run(*DRAIN)
    demand(status == 0, "the drain passes")
    demand(t.inside.balancers_in_aws() == [], "the balancers went before the node that their controller runs on")
    demand(t.inside.node_state() == "terminated", "the node is gone by the time that it ends")
    time.sleep(3)
    demand(t.are_gone(*FRONTS, w.POOL), "nothing comes back")
    demand(t.stand(*DATA), "data and inner Services stand")
    demand(t.run(*DRAIN)[0] == 0, "a second drain passes")
    demand(t.run("drain", "--cluster", CLUSTER, "--lift")[0] == 0, "the fence can be lifted")
    demand(soon(lambda: t.stand(*FRONTS, w.POOL)), "then everything comes back")


@trial
def namespace_hangs_on_a_removed_controller(t: Trial) -> None:
    t.inside.uninstall_balancer_controller()
    hung = subprocess.run(t.destroy(15), capture_output=True).returncode != 0
    demand(hung and t.plane.get(w.INGRESS), "without the janitor, the namespace hangs")
    status, output = t.run("preflight", "--cluster", CLUSTER)
    demand(
        status == 1 and "web/front" in output and "ingress.k8s.aws/resources" in output,
        "preflight names the object and its finalizer",
    )
    demand(t.only_read(), "preflight only reads")
    _, output = t.run(*DRAIN)
    demand(soon(lambda: t.are_gone("/api/v1/namespaces/web")), "after the drain the namespace goes")
    demand(all(name in output for name in t.inside.balancers_in_aws()), "it names each balancer that is now an orphan")


@trial
def finalizer_of_a_database_is_never_stripped(t: Trial) -> None:
    t.plane.call("DELETE", w.DATABASE)
    t.plane.call("DELETE", "/api/v1/namespaces/data")
    soon(lambda: t.plane.get("/api/v1/namespaces/data")["status"].get("conditions"))
    status, output = t.run(*DRAIN)
    demand(
        t.plane.get(w.DATABASE) and t.plane.get("/api/v1/namespaces/data"),
        "the object and its namespace are left as they were",
    )
    demand(status == 1 and "finalizers.rds.services.k8s.aws/DBInstance" in output, "it is named as in the way")
    demand(t.inside.balancers_in_aws() == [], "the rest is drained")


@trial
def keep_marks_hold(t: Trial) -> None:
    t.plane.call("PATCH", w.INGRESS, {"metadata": {"annotations": {"eks-janitor/keep": "true"}}}).raise_for_status()
    t.inside.elbv2.add_tags(
        ResourceArns=[t.inside.balancers[w.SERVICE]], Tags=[{"Key": "eks-janitor/keep", "Value": ""}]
    )
    status, output = t.run(*DRAIN)
    demand(t.stand(w.INGRESS), "an object that is marked stands")
    demand(t.stand(w.SERVICE), "an object whose balancer is tagged stands")
    demand(t.stand(w.POOL, w.NODE_CLAIM), "the nodes that serve them stand")
    demand(status == 1 and "web/front" in output and "web/tcp" in output, "both are named")


@trial
def refusals_change_nothing(t: Trial) -> None:
    status, output = t.run("drain", "--cluster", CLUSTER)
    demand(status == 2 and "--yes" in output, "with no terminal it needs --yes")
    status, output = t.run("drain", "--cluster", CLUSTER, "--dry-run")
    demand(
        status == 1 and all(it in output for it in ("web/front", "web/tcp", "web/edge")),
        "a dry run lists what would go",
    )
    status, output = t.run(*DRAIN, key=OUTSIDER)
    demand(status == 2 and "access entr" in output, "a caller whom the cluster does not know is told of access entries")
    status, _ = t.run("guard", "--cluster", CLUSTER, "--", "/bin/true")
    demand(status == 0, "guard passes without --drain")
    status, output = t.run("guard", "--drain", "--cluster", CLUSTER, "--", "/bin/true")
    demand(status == 0 and "--yes" in output, "with nobody to ask, guard runs the command undrained, and says so")
    t.cluster.tags = {"eks-janitor/keep": ""}
    status, output = t.run(*DRAIN)
    demand(status == 1 and "eks-janitor/keep" in output, "the keep tag on the cluster refuses it")
    demand(t.only_read() and t.stand(*FRONTS, w.POOL), "nothing was changed")
    t.cluster.tags, t.cluster.endpoint = {}, f"https://127.0.0.1:{free_port()}"
    status, output = t.run(*DRAIN, limit_s=40)
    demand(status == 2 and t.cluster.endpoint.removeprefix("https://") in output, "an endpoint out of reach is named")
    status, _ = t.run("guard", "--drain", "--yes", "--cluster", CLUSTER, "--", "/bin/sh", "-c", "exit 7", limit_s=60)
    demand(status == 7, "and does not stop a guarded command")


@trial
def guard_drains_first(t: Trial) -> None:
    t.inside.gitops = True
    script = 'echo started > started; while [ ! -e go ]; do /bin/sleep 0.2; done; exec "$@"'
    seen: list[list[str]] = []

    def uninstall_as_terraform_would() -> None:
        soon((t.plane.folder / "started").exists, 120)
        seen.append(t.inside.balancers_in_aws())
        t.inside.uninstall_balancer_controller()
        (t.plane.folder / "go").touch()

    threading.Thread(target=uninstall_as_terraform_would, daemon=True).start()
    status, _ = t.run(
        "guard",
        "--drain",
        "--yes",
        "--cluster",
        CLUSTER,
        "--",
        "/bin/sh",
        "-c",
        script,
        "sh",
        *t.destroy(60),
        limit_s=200,
    )
    demand(seen == [[]], "the balancers are gone before the command starts")
    demand(status == 0, "a destroy that removes the controller before the namespace passes")
    demand(soon(lambda: t.stand(w.POOL)), "the cluster is still up at the end, so the fence is lifted")


def main() -> None:
    parser = argparse.ArgumentParser(prog="run", usage="run PATH_TO_EKS_JANITOR [TRIAL...]", description=__doc__)
    parser.add_argument("programs", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("janitor", type=lambda it: Path(it).resolve(strict=True))
    parser.add_argument("trials", nargs="*", help=", ".join(TRIALS))
    options = parser.parse_args()
    chosen = [name for name in TRIALS if not options.trials or any(it in name for it in options.trials)]
    # No credential, profile, proxy or endpoint of the caller's may reach a client.
    os.environ.clear()
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", MOTO_EC2_LOAD_DEFAULT_AMIS="false")
    account, failed = Account(), 0
    for name in chosen:
        print(name, flush=True)
        moto_api_backend.reset()
        reset_model_data()
        account.calls.clear()
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HOME"] = folder
            plane, t = ControlPlane(options.programs, Path(folder), CLUSTER), None
            try:
                plane.start()
                t = Trial(options.janitor, account, plane)
                t.inside.start()
                TRIALS[name](t)
                t.always()
            except Shortfall as claim:
                print(f"  FAILED to show that {claim}", flush=True)
                failed += 1
            finally:
                if t:
                    t.inside.ended.set()
                plane.stop()
    print(f"{len(chosen) - failed} passed, {failed} failed")
    sys.exit(1 if failed or not chosen else 0)


if __name__ == "__main__":
    main()
