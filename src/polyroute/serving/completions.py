"""Moved to the chat package."""

from polyroute.chat.completions import completion as completion
from polyroute.chat.completions import with_routing as with_routing
from polyroute.chat.streams import chunk as chunk
from polyroute.chat.streams import completion_events
from polyroute.chat.streams import event as event

events = completion_events
