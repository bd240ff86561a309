"""The input file reader: plan a file's splits from its start, then read each split anywhere."""

from graphmill.ingest.read.description import Description, describe
from graphmill.ingest.read.files import Lister, list_files
from graphmill.ingest.read.splits import FilePlan, Split, count_lines, plan_splits, read_split

__all__ = [
    "Description",
    "FilePlan",
    "Lister",
    "Split",
    "count_lines",
    "describe",
    "list_files",
    "plan_splits",
    "read_split",
]
