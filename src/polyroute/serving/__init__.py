"""A router in front of a live endpoint, as an OpenAI-compatible proxy."""
