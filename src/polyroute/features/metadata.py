"""Moved to `question`."""

from polyroute.features.question import Metadata as Metadata
