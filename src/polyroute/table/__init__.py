"""Stored responses as questions by routes: selected, joined, labelled, priced, and turned into arrays."""

from polyroute.table.cells import Cell
from polyroute.table.columns import Column, columns_of, stored_languages, stored_routes
from polyroute.table.grid import Table
from polyroute.table.groups import groups_of, identities
from polyroute.table.labels import Gold, Labels, ReferenceAgreement

__all__ = [
    "Cell",
    "Column",
    "Gold",
    "Labels",
    "ReferenceAgreement",
    "Table",
    "columns_of",
    "groups_of",
    "identities",
    "stored_languages",
    "stored_routes",
]
