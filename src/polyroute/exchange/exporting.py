"""Moved to `exporter`."""

from polyroute.exchange.exporter import load_responses, response_rows  # noqa: F401
