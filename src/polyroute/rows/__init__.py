"""A table of questions or responses, from its file to checked examples."""
