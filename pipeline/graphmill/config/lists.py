"""Inputs that list nodes rather than edges: `nodes`, `delete` and `labels`."""

from graphmill.config.base import Word, optional
from graphmill.config.edges import Column, Paths
from graphmill.config.files import FileOptions


class NodeList(FileOptions):
    path: Paths
    id: Column | None = None  # needed where the file has more than one column


class Labels(FileOptions):
    path: Paths
    type: Word = "node"
    id: Column = 0
    label: Column = 1
    split: Column | None = optional(None)
