"""Moved to the chat package."""

from polyroute.chat.requests import ChatRequest as ChatRequest
from polyroute.chat.requests import parse_object as parse_object
from polyroute.chat.requests import without_details as without_details
