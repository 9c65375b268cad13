"""Learners of one yes-or-no label. Each works with every policy."""

from polyroute.routing.classifiers.base import Classifier, Inputs, Model

__all__ = ["Classifier", "Inputs", "Model"]
