"""What a stack's events say about its deletion."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mypy_boto3_cloudformation.type_defs import StackEventTypeDef

JANITOR_TOKEN_PREFIX = "eks-janitor-"


@dataclass(frozen=True)
class Deletion:
    events: list[StackEventTypeDef]

    @property
    def complete(self) -> bool:
        return self._stack_reached("DELETE_COMPLETE")

    @property
    def failed(self) -> bool:
        return self._stack_reached("DELETE_FAILED")

    @property
    def ended(self) -> bool:
        return self.complete or self.failed

    @property
    def retry(self) -> Deletion:
        """The part that the janitor started."""
        return Deletion([e for e in self.events if e.get("ClientRequestToken", "").startswith(JANITOR_TOKEN_PREFIX)])

    @property
    def deleted_types(self) -> list[str]:
        return sorted({e["ResourceType"] for e in self._resources_that_reached("DELETE_COMPLETE")})

    @property
    def reasons(self) -> list[str]:
        failures = self._resources_that_reached("DELETE_FAILED")
        return [f"{e['LogicalResourceId']}: {e.get('ResourceStatusReason', 'no reason given')}" for e in failures]

    def _stack_reached(self, status: str) -> bool:
        return any(e.get("PhysicalResourceId") == e["StackId"] and e["ResourceStatus"] == status for e in self.events)

    def _resources_that_reached(self, status: str) -> list[StackEventTypeDef]:
        return [e for e in self.events if e.get("PhysicalResourceId") != e["StackId"] and e["ResourceStatus"] == status]
