"""A Hugging Face model, run in this process. PyTorch is loaded when a session opens."""

from polyroute.backends.local.model import LocalModel

__all__ = ["LocalModel"]
