"""The two ways in which the janitor rescues a stack."""

from collections.abc import Callable
from typing import NamedTuple

from .sandbox import Sandbox


class Verdict(NamedTuple):
    passed: bool
    detail: str


def early(sandbox: Sandbox) -> Verdict:
    """The leak goes while CloudFormation is still trying, so the stack never fails."""
    sandbox.plant_leak(kept=False)
    sandbox.delete_stack()
    deletion = sandbox.watch(until=lambda seen: seen.ended)
    if deletion.failed:
        return Verdict(False, f"the stack failed before the janitor freed it. {'; '.join(deletion.reasons)}")
    if not deletion.complete:
        return Verdict(False, "the stack was still being deleted when the time was up")
    if sandbox.leak_exists():
        return Verdict(False, "the stack is gone but the interface is not, so it never blocked anything")
    return Verdict(True, "the interface was removed and the stack never failed")


def retry(sandbox: Sandbox) -> Verdict:
    """The keep tag makes the stack fail. It has no service role, so the retry runs with the sweeper's rights."""
    sandbox.plant_leak(kept=True)
    sandbox.delete_stack()
    deletion = sandbox.watch(until=lambda seen: seen.ended)
    if not sandbox.leak_exists():
        return Verdict(False, "the interface was removed in spite of its keep tag")
    if not deletion.failed:
        return Verdict(False, "the stack did not reach DELETE_FAILED, so there was nothing to retry")

    sandbox.release_leak()
    sandbox.request_cleanup()
    attempt = sandbox.watch(until=lambda seen: seen.complete or seen.retry.failed).retry
    if attempt.complete:
        return Verdict(True, f"the retry finished, so aws:CalledVia holds for {', '.join(attempt.deleted_types)}")
    if attempt.failed:
        reasons = "; ".join(attempt.reasons)
        return Verdict(False, f"the retry failed; a denial here means that aws:CalledVia does not hold. {reasons}")
    return Verdict(False, "no retry by the janitor had finished when the time was up")


SCENARIOS: dict[str, Callable[[Sandbox], Verdict]] = {"early": early, "retry": retry}
