"""Responses into the store from other tools' files, and out of it again."""
