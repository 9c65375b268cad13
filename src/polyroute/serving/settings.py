"""How the proxy behaves. conf/serve.yaml and docs/serving.md explain each setting."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ImportString, NonNegativeInt

from polyroute.base.components import Component
from polyroute.routing.policies.promise import AUDIT_SHARE
from polyroute.routing.saved import RouterFile
from polyroute.serving.judge import Judge


class Spending(Component):
    limit: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    per: Literal["hour", "day"] = "day"
    then: Literal["cheapest", "refuse"] = "refuse"
    allow: list[str] = []


class Auditing(Component):
    share: float | None = Field(default=None, ge=0, le=1)
    then: Literal["warn", "reference"] = "reference"
    function: ImportString[Callable[..., Any]] | None = None
    # `serve` takes a model's name, and puts that model here.
    judge: str | Judge | None = None

    def share_for(self, saved: RouterFile) -> float:
        """The share of requests that is audited. By default, only a router with a promise has audits."""
        if self.share is not None:
            return self.share
        return AUDIT_SHARE if any(part.promise for part in saved.parts) else 0.0


class Settings(Component):
    default_model: str | None = None
    route_with_tools: bool = False
    translate_reply: bool | None = None
    deadline: float = Field(default=300, gt=0, allow_inf_nan=False)
    max_queue: NonNegativeInt = 128
    # `serve` starts one. In a program of your own, whether to start processes is for you to choose.
    workers: NonNegativeInt = 0
    spending: Spending = Spending()
    # A SQLAlchemy URL, which may hold a password.
    state: str | None = Field(default=None, repr=False)
    record: Path | None = None
    audit: Auditing = Auditing()
    shadow: bool = False
    fail_over: bool = True
    cors_origins: list[str] = []
    allowed_hosts: list[str] = []
