"""What a case says: the resources, who deletes what and when, and what the janitor must and may do."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path

from . import terraform
from .account import Account, Thing
from .clock import Clock, Process
from .stacks import Stack
from .template import HOME
from .wire import AwsError, Call, Json

Condition = Callable[[], bool]
Deletion = Callable[[], Generator[float, None, int]]
"""One run of a deleting tool: a process that ends with the tool's exit status."""


@dataclass
class Run:
    """One run of the command line. With `at_prompt` it gets a terminal, and "y" is typed two minutes after that
    call."""

    arguments: list[str]
    statuses: tuple[int, ...] = (0,)
    wrapped: Deletion | None = None
    wrapped_runs: int = 1
    stdin: str = ""
    terminate_when: Condition = lambda: False
    at_prompt: Callable[[], object] | None = None
    prints: bool = False
    """The wrapped command prints what its tool would. Otherwise it is a script that hides that."""
    terraform_state: Json | None = None
    """What `terraform show -json` prints."""
    before: Callable[[Path], object] = lambda state: None
    """Gets the folder of the machine's records."""
    shell: str = ""
    """A script that runs the command as "$@", such as under a limit."""
    pid: int = 0
    output: str = ""


@dataclass
class Operator:
    """One batch of runs after another, on one machine. With `deployed`, a janitor works until they start."""

    batches: list[list[Run]]
    after_s: float = 0
    deployed: bool = False
    limit_s: float = 2400


@dataclass
class Expectations:
    allowed: dict[Thing, Condition] = field(default_factory=dict)
    removed: list[Thing] = field(default_factory=list)
    finished: list[Thing] = field(default_factory=list)
    first_try: list[Stack] = field(default_factory=list)
    retries: dict[Thing, int] = field(default_factory=dict)
    told: list[str] = field(default_factory=list)
    told_one_of: list[tuple[str, ...]] = field(default_factory=list)
    untold: list[str] = field(default_factory=list)
    first_notice_by_s: float | None = None
    outcomes: list[str] = field(default_factory=list)
    unwanted_outcomes: list[str] = field(default_factory=list)
    denied: list[tuple[str, Thing | str, bool]] = field(default_factory=list)
    most_notices: int = 3
    most_calls: int | None = None
    most_throttled: int | None = None
    most_mb: int | None = None
    checks: list[Callable[[], object]] = field(default_factory=list)


class Story:
    """Anything that a case does not allow is protected: an attempt to change it fails the case."""

    def __init__(self, clock: Clock) -> None:
        self.clock, self.a = clock, Account(clock, HOME)
        self.expect = Expectations()
        self.parameters = {"Mode": "fix", "StackNamePattern": "*"}
        self.say: Callable[[str], object] = lambda text: None
        self.hears: Callable[[Json], bool] = lambda event: True
        self.copies = 1
        self.page_size: int | None = None
        self.latency_s = 0.0
        self.fault: Callable[[str], AwsError | None] = lambda action: None
        self.refuses: Callable[[Call], AwsError | None] = lambda call: None
        self.after_call: Callable[[str], object] = lambda action: None
        self.crash_after_writes: set[int] = set()
        self.operator: Operator | None = None
        self.notices: list[str] = []
        self._guard: Run | None = None

    def must_remove(self, *things: Thing, when: Condition = lambda: True) -> None:
        self.may_remove(*things, when=when)
        self.expect.removed += things
        self.expect.told += [t.id for t in things[:10] if t.kind in ("eni", "sg", "classic", "i")]

    def may_remove(self, *things: Thing, when: Condition = lambda: True) -> None:
        self.expect.allowed |= dict.fromkeys(things, when)

    def must_finish(self, *things: Thing) -> None:
        """Deleted in the end by whoever set out to delete them. The janitor may retry a failed stack or nodegroup."""
        self.expect.finished += things
        self.may_retry(*(thing for thing in things if thing.kind in ("stack", "nodegroup")), times=1)

    def must_finish_first_try(self, *stacks: Stack) -> None:
        self.expect.finished += stacks
        self.expect.first_try += stacks

    def may_retry(self, *things: Thing, times: int) -> None:
        self.expect.retries |= dict.fromkeys(things, times)

    def must_tell(self, *what: Thing | str) -> None:
        self.expect.told += [w if isinstance(w, str) else w.get("LoadBalancerName", w.id) for w in what]

    def must_tell_one_of(self, *texts: str) -> None:
        self.expect.told_one_of.append(texts)

    def must_not_tell(self, *texts: str) -> None:
        self.expect.untold += texts

    def must_announce(self, outcome: str) -> None:
        self.expect.outcomes.append(outcome)

    def must_not_call_anyone(self) -> None:
        """Nothing in the story needs a person, so no job may end by asking for one."""
        self.expect.unwanted_outcomes += ["blocked", "gave-up"]

    def no_role_may(self, actions: str, resource: Thing | str = "*", via_stack: bool = False) -> None:
        self.expect.denied += [(action, resource, via_stack) for action in actions.split()]

    def must_stay_quiet(self) -> None:
        self.expect.most_notices = 0

    def check(self, problem: Callable[[], object]) -> None:
        """At the end, `problem` returns what is wrong, or something false. Harm starts with "HARM: "."""
        self.expect.checks.append(problem)

    def refuse(self, thing: Thing, error: AwsError, while_: Condition = lambda: True) -> None:
        """AWS refuses to delete `thing`, for a cause that the account does not model."""
        thing.refusal = lambda: error if while_() else None

    def deaf_until_failure(self, stack: Stack) -> None:
        """Events are lost until the stack fails, so that nothing can be rescued in flight."""
        self.hears = lambda event: stack.failures > 0

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        self.clock.after(seconds, action)

    def once(self, condition: Condition, action: Callable[[], object]) -> None:
        def watch() -> Process:
            while not condition():
                yield 1
            action()

        self.clock.start(watch())

    def request(self, **detail: object) -> None:
        self.a.emit("eks-janitor", "Cleanup Requested", dict(detail))

    def operator_runs(self, *arguments: str, status: int, after_s: float = 5400) -> None:
        """Nothing is deployed. `eks-janitor ARGUMENTS` runs once the story has played for `after_s`."""
        self.operator = Operator([[Run(list(arguments), (status,))]], after_s)

    def operator_does(
        self, *batches: Run | list[Run], after_s: float = 0, deployed: bool = False, limit_s: float = 1500
    ) -> None:
        """Like `operator_runs`, for several runs. Those of a list run at once."""
        self.operator = Operator([b if isinstance(b, list) else [b] for b in batches], after_s, deployed, limit_s)
        self.expect.most_notices = 99
        # The oracle waits for a first event.
        self.a.emit("story", "Begun", {})

    def guarded(self, *flags: str, status: int = 0, runs: int = 1) -> None:
        """Nothing is deployed. The deletion that the case begins next is what `eks-janitor guard FLAGS` wraps."""
        self._guard = Run(["guard", *flags, "--", "destroy"], (status,), wrapped_runs=runs)
        self.operator = Operator([[self._guard]])

    def begin(self, deletion: Deletion) -> None:
        if self._guard:
            self._guard.wrapped = deletion
        else:
            self.clock.start(deletion())

    def eksctl_delete(self, *stacks: Stack) -> None:
        """One stack after another, stopping at the first failure."""

        def run() -> Generator[float, None, int]:
            for stack in stacks:
                failures = stack.failures
                stack.delete()
                while not (stack.gone or stack.failures > failures):
                    yield 5
                if not stack.gone:
                    return 1
            return 0

        self.begin(run)

    def eksctl_delete_cluster(self, cluster: Thing, *stacks: Stack, wait: bool = True) -> None:
        """As the real tool behaves when run again: it needs the cluster, and skips a nodegroup's stack that has failed.
        The cluster's own stack comes last."""

        def run() -> Generator[float, None, int]:
            self.say(f'[\u2139]  deleting EKS cluster "{cluster.id}"')
            if cluster.gone:
                self.say(f"Error: unable to describe cluster control plane: No cluster found for name: {cluster.id}.")
                return 1
            skipped = [it for it in stacks[:-1] if it["StackStatus"] == "DELETE_FAILED"]
            for stack in (it for it in stacks if not it.gone and it not in skipped):
                name, failures = stack["StackName"], stack.failures
                self.say(f'[\u2139]  will delete stack "{name}"')
                stack.delete()
                while (wait or stack is not stacks[-1]) and not (stack.gone or stack.failures > failures):
                    self.say(f'[\u2139]  waiting for CloudFormation stack "{name}"')
                    yield 30
                if stack.failures > failures:
                    self.say(
                        "[✖]  waiter state transitioned to Failure\nError: failed to delete cluster with nodegroup(s)"
                    )
                    return 1
            if skipped:
                self.say(f"[!]  found the following undeleted stacks: {','.join(it['StackName'] for it in skipped)}")
                return 1
            self.say("[✔]  all cluster resources were deleted")
            return 0

        self.begin(run)

    def terraform_destroy(self, *waves: list[Thing], patience_s: float = 900) -> None:
        """Retries each resource every 10 seconds for `patience_s`, and stops after a wave that failed."""

        def run() -> Generator[float, None, int]:
            for wave in waves:
                pending, began = list(wave), self.clock.now()
                going = [thing for thing in wave if not thing.gone]
                while going:
                    for thing in going:
                        self.say(terraform.progress(thing, self.clock.now() - began))
                    if not (going := [thing for thing in going if not thing.gone]):
                        break
                    errors = {thing: error for thing in pending if (error := self.a.try_delete(thing, "terraform"))}
                    pending = list(errors)
                    timed_out = pending and self.clock.now() - began > patience_s
                    if timed_out or any(thing.get("status") == "DELETE_FAILED" for thing in wave):
                        for thing, error in errors.items():
                            self.say(terraform.refusal(thing, error))
                        return 1
                    yield 10
            self.say("Destroy complete!")
            return 0

        self.begin(run)

    def controller_deletes(self, *waves: list[Thing]) -> None:
        """Crossplane or Cluster API: asks once a minute, for longer than the janitor waits."""

        def run() -> Process:
            for wave in waves:
                while not all(thing.gone for thing in wave) and self.clock.now() - self.clock.started < 8400:
                    for thing in wave:
                        if thing.get("status") != "DELETING":
                            self.a.try_delete(thing, "controller")
                    yield 60

        self.clock.start(run())
