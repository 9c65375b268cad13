"""Asking a model: strategies, backends and the request runner."""
