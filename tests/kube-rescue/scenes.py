"""Parts that the trials of ordinary clusters share."""

import json
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

import workloads as w
from account import REGION
from control_plane import OPERATOR, SECRET, Json
from moto.core import DEFAULT_ACCOUNT_ID
from trials import CLUSTER, Trial, demand

TOFU = Path(__file__).parents[2] / ".venv/conda"
KEEP = {"eks-janitor/keep": "true"}
LIFT = ("drain", "--cluster", CLUSTER, "--lift")
TOFU_DESTROY = ("tofu", "destroy", "-auto-approve", "-input=false", "-no-color")
FENCE = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/eks-janitor-drain"
BINDING = "/apis/elbv2.k8s.aws/v1beta1/namespaces/web/targetgroupbindings/api"
NODE = "ip-10-0-0-7.eu-west-1.compute.internal"


def ingress(name: str, namespace: str = "web") -> str:
    return f"/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses/{name}"


def service(name: str, namespace: str = "web") -> str:
    return f"/api/v1/namespaces/{namespace}/services/{name}"


def routing(class_name: str, backend: str = "app") -> Json:
    return {"ingressClassName": class_name, "defaultBackend": {"service": {"name": backend, "port": {"number": 80}}}}


def patch(t: Trial, path: str, body: Json) -> None:
    t.plane.call("PATCH", path, body).raise_for_status()


def publish(t: Trial, path: str, address: str) -> None:
    patch(t, f"{path}/status", {"status": {"loadBalancer": {"ingress": [{"hostname": address}]}}})


def address_of(t: Trial, path: str) -> str:
    return t.plane.get(path)["status"]["loadBalancer"]["ingress"][0]["hostname"]


def flat(output: str) -> str:
    return " ".join(output.split())


def kubectl(t: Trial, *arguments: str, text: str = "") -> subprocess.CompletedProcess:
    command = [t.plane.programs / "kubectl", "--kubeconfig", t.plane.kubeconfig, *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def add_kind(t: Trial, group: str, kind: str, version: str, scope: str = "Namespaced") -> None:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    t.inside.install(
        f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{kind.lower()}s.{group}",
        "CustomResourceDefinition",
        {"annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
        spec={
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    )


def add_pod(t: Trial, namespace: str, name: str, labels: Json, node: str = NODE, **metadata: object) -> str:
    """Running, by default on Karpenter's node."""
    patch(t, w.NODE_CLAIM, {"status": {"nodeName": NODE}})
    path, spec = f"/api/v1/namespaces/{namespace}/pods/{name}", {"containers": [{"name": "it", "image": "none"}]}
    t.inside.install(path, "Pod", {"labels": labels, **metadata}, spec=spec | {"nodeName": node})
    patch(t, f"{path}/status", {"status": {"phase": "Running"}})
    return path


def control(t: Trial, controller: Callable[[], object]) -> None:
    threading.Thread(target=t.inside.repeat, args=[controller], daemon=True).start()


def is_ending(t: Trial, path: str) -> bool:
    return bool((it := t.plane.get(path)) and "deletionTimestamp" in it["metadata"])


def slow_clean_up(t: Trial, until: Callable[[], object]) -> None:
    """No controller finishes a deletion before that."""
    is_due = t.inside.is_due
    t.inside.is_due = lambda it: is_due(it) and bool(until())


def spawn(t: Trial, *arguments: str) -> subprocess.Popen:
    """As `Trial.run`, without waiting, in a process group of its own."""
    env = {
        "PATH": str(t.plane.folder),
        "HOME": str(t.plane.folder),
        "AWS_ENDPOINT_URL": t.account.endpoint,
        "AWS_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": OPERATOR,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    print("  $ eks-janitor", *arguments, "&", flush=True)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(
        [t.janitor, *arguments], env=env, cwd=t.plane.folder, text=True, start_new_session=True, **streams
    )


def finish(child: subprocess.Popen, sent: signal.Signals) -> str:
    os.killpg(child.pid, sent)
    output = child.communicate(timeout=60)[0]
    print(*(f"      {line}" for line in output.splitlines()), sep="\n", flush=True)
    return output


def use_tofu(
    t: Trial, more: str = "", mode: str = "managed", region: str = REGION, is_initialised: bool = True
) -> None:
    """Real OpenTofu and the real provider, with a state that holds a cluster of this name."""
    folder, plugin = t.plane.folder, next(TOFU.glob("plugins/**/terraform-provider-aws*")).parent
    (folder / "tofu").symlink_to(TOFU / "bin/tofu")
    if is_initialised:
        (folder / ".tofurc").write_text(
            f'provider_installation {{\ndev_overrides {{ "hashicorp/aws" = "{plugin}" }}\n}}\n'
        )
    block = (
        f'resource "aws_eks_cluster" "this" {{\nname = "{CLUSTER}"\nrole_arn = "{t.cluster.role_arn}"\n'
        'vpc_config { subnet_ids = ["subnet-1", "subnet-2"] }\n}\n'
        if mode == "managed"
        else f'data "aws_eks_cluster" "this" {{ name = "{CLUSTER}" }}\n'
    )
    provider = f'provider "aws" {{\nregion = "{region}"\nskip_metadata_api_check = true\n}}\n'
    (folder / "main.tf").write_text(provider + block + more)
    arn = f"arn:aws:eks:{region}:{DEFAULT_ACCOUNT_ID}:cluster/{CLUSTER}"
    instance = {"schema_version": int(mode == "managed"), "attributes": {"id": CLUSTER, "name": CLUSTER, "arn": arn}}
    resource = {"mode": mode, "type": "aws_eks_cluster", "name": "this", "instances": [instance]}
    resource["provider"] = 'provider["registry.opentofu.org/hashicorp/aws"]'
    state = {"version": 4, "terraform_version": "1.11.5", "serial": 1, "lineage": "it", "resources": [resource]}
    (folder / "terraform.tfstate").write_text(json.dumps(state))


def as_the_action_runs(script: str) -> tuple[str, ...]:
    return ("/bin/bash", "-e", "-o", "pipefail", "-c", script)


def restore(t: Trial) -> subprocess.CompletedProcess:
    """Lifts the fence, and applies the file of manifests that this names."""
    named = re.search(r"kubectl .*apply .*(?:--filename|-f)[ =](\S+)", lift(t))
    demand(named, "the lifting prints the kubectl command that puts the objects back")
    done = kubectl(t, "apply", "--filename", str(t.plane.folder / shlex.split(named[1])[0]))
    print(*(f"      {line[:260]}" for line in (done.stdout + done.stderr).splitlines()[:14]), sep="\n", flush=True)
    return done


def lift(t: Trial) -> str:
    status, output = t.run(*LIFT)
    demand(status == 0, "the fence can be lifted")
    time.sleep(3)
    return output
