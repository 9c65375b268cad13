"""Measure when a multilingual LLM should translate first, and learn a router that decides per question."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyroute.backends.backend import RequestFailed
    from polyroute.backends.endpoint import Endpoint
    from polyroute.backends.provider import Provider
    from polyroute.base.errors import UserError
    from polyroute.exchange.exporter import load_responses
    from polyroute.project import Project
    from polyroute.records import Question, Response
    from polyroute.routing.router import Router
    from polyroute.routing.turn import Decision
    from polyroute.tasks import extract_answer

__all__ = [
    "Decision",
    "Endpoint",
    "Project",
    "Provider",
    "Question",
    "RequestFailed",
    "Response",
    "Router",
    "UserError",
    "extract_answer",
    "load_responses",
]

_HOMES = {
    "Decision": "routing.turn",
    "Endpoint": "backends.endpoint",
    "Project": "project",
    "Provider": "backends.provider",
    "Question": "records",
    "RequestFailed": "backends.backend",
    "Response": "records",
    "Router": "routing.router",
    "UserError": "base.errors",
    "extract_answer": "tasks",
    "load_responses": "exchange.exporter",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Import on first use, so that `polyroute --help` does not wait for NumPy or the openai client."""
    if name not in _HOMES:
        raise AttributeError(f"module 'polyroute' has no attribute {name!r}")
    return getattr(import_module(f"polyroute.{_HOMES[name]}"), name)
