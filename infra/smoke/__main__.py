"""Checks a deployed eks-janitor by leaking an interface into a throwaway stack. Use a sandbox account."""

import argparse
import secrets
import sys
from fnmatch import fnmatchcase

from boto3 import Session
from botocore.exceptions import BotoCoreError, ClientError

from .sandbox import SmokeError, sandbox
from .scenarios import SCENARIOS


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m infra.smoke", description=__doc__)
    parser.add_argument("--profile")
    parser.add_argument("--region", help="the region that the janitor is deployed in")
    parser.add_argument("--in-region", help="one of the janitor's other Regions, to test forwarding")
    parser.add_argument("--deployment", default="eks-janitor", help="the janitor's stack (default: %(default)s)")
    parser.add_argument(
        "--prefix",
        default="eksctl-smoke",
        help="starts the stack names, which the janitor must be allowed to retry (default: %(default)s)",
    )
    parser.add_argument("--only", choices=SCENARIOS, help="run one scenario")
    parser.add_argument("--timeout", type=float, default=90, help="minutes for each wait (default: %(default)s)")
    return parser.parse_args(argv)


def check_deployment(home: Session, deployment: str, region: str, stack_names: list[str]) -> None:
    """Refuses a run that could only time out."""
    stack = home.client("cloudformation").describe_stacks(StackName=deployment)["Stacks"][0]
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}
    if "Mode" not in outputs:
        raise SmokeError(f"the stack {deployment} has no Mode output, so it is not a deployed janitor")
    if outputs["Mode"] != "fix":
        raise SmokeError(f"{deployment} has Mode={outputs['Mode']}, and the test needs Mode=fix")
    if region != home.region_name and region not in outputs.get("OtherRegions", "").split(","):
        raise SmokeError(f"{deployment} does not cover {region}")
    patterns = outputs["StackNamePattern"]
    for name in stack_names:
        if not any(fnmatchcase(name, pattern) for pattern in patterns.split(",")):
            raise SmokeError(f"{name} is outside StackNamePattern={patterns}; choose another --prefix")


def run(options: argparse.Namespace) -> bool:
    home = Session(profile_name=options.profile, region_name=options.region)
    target = Session(profile_name=options.profile, region_name=options.in_region or home.region_name)
    stacks = {s: f"{options.prefix}-{s}-{secrets.token_hex(3)}" for s in SCENARIOS if options.only in (None, s)}
    check_deployment(home, options.deployment, target.region_name, list(stacks.values()))
    passed = True
    for scenario, name in stacks.items():
        print(f"{scenario}: running on the stack {name} in {target.region_name}", flush=True)
        with sandbox(target, name, options.timeout * 60) as made:
            verdict = SCENARIOS[scenario](made)
            print(f"{scenario}: {'PASS' if verdict.passed else 'FAIL'}: {verdict.detail}", flush=True)
        passed &= verdict.passed
    return passed


def main(argv: list[str]) -> int:
    try:
        return 0 if run(parse(argv)) else 1
    except (SmokeError, BotoCoreError, ClientError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
