"""Real OpenTofu and the real AWS provider destroy a cluster on a loopback account, where Kubernetes left things.

By default the destroy must get stuck, `eks-janitor fix` must clear its way, and a second destroy must pass. With
--guard, the first destroy must pass under `eks-janitor guard`. With --bare, the guard gets no flag, and a rule names
the node group, so it must learn from the state what is going. Each time a live cluster nearby must be untouched.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from account import REGION, Account, Call

CLUSTER, BALANCER = "shop", "a1f0c3d2e4b5a69788796a5b4c3d2e1f"
BYSTANDER, ITS_BALANCER = "shop-2", "a2e1d4c3f5a6b70899807b6c5d4e3f20"
DESTROY = ["tofu", "destroy", "-auto-approve"]
LIMIT_S = 285
# The provider tries a group for a minute whatever it is told. Under the guard there must be time for a rescue.
PATIENCE, GUARDED_PATIENCE = "61s", "120s"


def demand(condition: bool, claim: str) -> None:
    if not condition:
        sys.exit(f"FAILED to show that {claim}")
    print(f"ok: {claim}", flush=True)


class Trial:
    def __init__(self, tofu: Path, folder: Path, patience: str) -> None:
        self.began, self.folder = time.monotonic(), folder
        # With an override there is no `tofu init`, and so no registry is asked.
        plugin = next(tofu.glob("plugins/**/terraform-provider-aws*")).parent
        overrides = f'dev_overrides {{ "hashicorp/aws" = "{plugin}" }}'
        (folder / "tofurc").write_text(f"provider_installation {{\n{overrides}\n}}\n")
        shutil.copy(Path(__file__).with_name("main.tf"), folder)
        # No credential, profile, proxy or endpoint of the caller's may reach a client.
        os.environ.clear()
        os.environ.update(
            PATH=f"{tofu / 'bin'}:{os.defpath}",
            HOME=str(folder),
            AWS_REGION=REGION,
            AWS_ACCESS_KEY_ID="test",
            AWS_SECRET_ACCESS_KEY="test",
            AWS_EC2_METADATA_DISABLED="true",
            MOTO_EC2_LOAD_DEFAULT_AMIS="false",
            TF_CLI_CONFIG_FILE=str(folder / "tofurc"),
            TF_CLI_ARGS="-no-color",
            TF_INPUT="false",
            TF_VAR_name=CLUSTER,
            TF_VAR_patience=patience,
        )
        self.account = Account()
        os.environ["AWS_ENDPOINT_URL"] = self.account.endpoint

    def run(self, *command: str) -> tuple[int, str]:
        """Returns the status and the output, of which it shows all but OpenTofu's plan and progress."""
        print(f"\n[{time.monotonic() - self.began:.0f} s] $", Path(command[0]).name, *command[1:], flush=True)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=self.folder, text=True, start_new_session=True, **streams) as child:
            try:
                out, errors = child.communicate(timeout=self.began + LIMIT_S - time.monotonic())
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                os.killpg(child.pid, signal.SIGKILL)
                sys.exit(f"{''.join(child.communicate())}\nFAILED: interrupted, or not done in {LIMIT_S} s")
        shown = [it for it in out.splitlines() if "tofu" not in command or " complete! " in it]
        print(*(f"    {it}" for it in errors.splitlines() + shown if it), sep="\n", flush=True)
        return child.returncode, out + errors

    def janitor_calls(self) -> list[Call]:
        return [it for it in self.account.calls if it.client == "janitor"]


def rescue_afterwards(trial: Trial, janitor: str) -> None:
    status, output = trial.run(*DESTROY)
    demand(status == 1 and "DependencyViolation" in output, "without the janitor, the destroy fails")
    for kind in ("Security Group", "EC2 Subnet", "EC2 Internet Gateway"):
        demand(f"Error: deleting {kind} (" in output, f"it is stuck on the {kind}")
    status, _ = trial.run(janitor, "explain", "--cluster", CLUSTER)
    demand(status == 1, "explain finds something in the way")
    demand(not any(it.is_write for it in trial.janitor_calls()), "explain only reads")
    status, _ = trial.run(janitor, "fix", "--cluster", CLUSTER, "--yes")
    demand(status == 0, "fix resolves it")
    status, _ = trial.run(*DESTROY)
    demand(status == 0, "the second destroy passes")


def rescue_meanwhile(trial: Trial, janitor: str, *flags: str) -> None:
    status, output = trial.run(janitor, "guard", *flags, "--", *DESTROY)
    demand(status == 0, "the guarded destroy passes")
    demand(output.count("\nPlan: ") == 1 and "Destroy complete!" in output, "it passes the first time")
    first = next(it for it in trial.account.calls if it.action == f"DELETE /clusters/{CLUSTER}")
    demand(not any(it.is_write and it.at < first.at for it in trial.janitor_calls()), "nothing went before the cluster")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="run", usage="run PATH_TO_EKS_JANITOR [--guard | --bare]", description=__doc__
    )
    parser.add_argument("tofu", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("janitor", metavar="PATH_TO_EKS_JANITOR", type=os.path.abspath)
    parser.add_argument("--guard", action="store_true")
    parser.add_argument("--bare", action="store_true")
    arguments = parser.parse_args()
    if not shutil.which(arguments.janitor):
        parser.error(f"{arguments.janitor} is not a program")

    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(arguments.tofu, Path(folder), GUARDED_PATIENCE if arguments.guard or arguments.bare else PATIENCE)
        account = trial.account
        demand(trial.run("tofu", "apply", "-auto-approve")[0] == 0, "the cluster is made")
        vpc = account.add_kubernetes(CLUSTER, BALANCER)
        other = account.add_bystander(BYSTANDER, ITS_BALANCER)
        bystander = account.contents(other)

        if arguments.bare:
            account.name_node_group_from_outside(CLUSTER, vpc)
            rescue_meanwhile(trial, arguments.janitor)
        elif arguments.guard:
            rescue_meanwhile(trial, arguments.janitor, "--cluster", CLUSTER)
        else:
            rescue_afterwards(trial, arguments.janitor)

        demand(not account.contents(vpc), "the VPC is gone, with all that was in it")
        demand(account.eks.list_clusters()["clusters"] == [BYSTANDER], "only the bystander's cluster lives")
        demand(account.contents(other) == bystander, f"its {len(bystander)} things are as they were")
        calls = trial.janitor_calls()
        writes = sorted(it.action for it in calls if it.is_write and it.status == 200)
        due = ["DeleteLoadBalancer", "DeleteNetworkInterface", "DeleteSecurityGroup", "DeleteSecurityGroup"]
        # Under the guard, OpenTofu may delete the node group, and its rule with it, before the janitor revokes that.
        deletions = [it for it in writes if it != "RevokeSecurityGroupIngress"]
        demand(deletions == due, f"the janitor removed the leftovers and no more: {writes}")
        print(f"\nPassed in {time.monotonic() - trial.began:.0f} s. The janitor made {len(calls)} calls.")


if __name__ == "__main__":
    main()
