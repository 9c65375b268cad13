"""Moved to `importer`."""

from polyroute.exchange.importer import ImportResult, import_responses  # noqa: F401
