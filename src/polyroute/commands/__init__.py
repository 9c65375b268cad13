"""Entry points: the code that knows Hydra and MLflow."""
