"""Where a call is answered: an endpoint, or a local model."""
