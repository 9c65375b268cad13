"""Responses on disk: append-only files, one per model, dataset, strategy, language and settings."""

from polyroute.store.catalog import IMPORTED, Store
from polyroute.store.shard import Header, Shard, ShardWriter

__all__ = ["IMPORTED", "Header", "Shard", "ShardWriter", "Store"]
