"""Moved to the chat package."""

from polyroute.chat.responses import RESPONSES as RESPONSES
from polyroute.chat.responses import as_response as as_response
from polyroute.chat.responses import chat_twin as chat_twin
from polyroute.chat.responses import response_events as response_events
from polyroute.serving.turns import RoutedTurns as RoutedTurns
