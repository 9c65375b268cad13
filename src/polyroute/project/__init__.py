"""A project folder, and the work of each command on it."""
