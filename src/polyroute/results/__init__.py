"""What was trained and what it scored: `Run`, `Results`, `compare` and `describe`."""
