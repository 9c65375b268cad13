"""A hub dataset or a user's file, as examples."""
