"""What `generate` asks: a benchmark from the hub, a file of the user, or the questions in the store."""
