"""Numbers that describe a question and a response, one module per group. No gold answer comes here."""

from polyroute.features.base import FeatureGroup, Reply
from polyroute.features.cache import Cache
from polyroute.features.sets import Features, FeatureSet

__all__ = ["Cache", "FeatureGroup", "FeatureSet", "Features", "Reply"]
