"""Moved to the chat package."""

from polyroute.serving.incoming import Incoming as Incoming
from polyroute.serving.incoming import OnLines as OnLines
