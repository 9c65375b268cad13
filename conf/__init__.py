"""Hydra configs, shipped in the wheel as polyroute.conf."""
