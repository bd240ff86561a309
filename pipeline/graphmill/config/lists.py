"""Inputs that list nodes rather than edges: `nodes`, `delete` and `labels`."""

from typing import Annotated, Self

from pydantic import model_validator

from graphmill.config.base import OneOrMore, Word
from graphmill.config.edges import Column, Paths
from graphmill.config.files import FileOptions


class NodeList(FileOptions):
    #: The files or lake table to read. `{date}` is the data date, and under `delete` also every day before it.
    path: Paths
    id: Column | None = None  #: The column of IDs. It may be left out if the file has only one column.
    #: Under `nodes`: the column with each node's title, which the pipeline's home page shows beside its ID.
    title: str | None = None
    #: Under `nodes`: columns with several values in a cell, such as `Comedy|Drama`. A column of lists needs no entry.
    bags: Annotated[list[Column], OneOrMore] = []

    @model_validator(mode="after")
    def _title_is_one_value(self) -> Self:
        if self.title and self.is_bag(self.title):
            raise ValueError(f'"{self.title}" is the title, and so has one value. Take it out of bags.')
        return self


class Labels(FileOptions):
    #: The files or lake table to read. `{date}` is the data date. A node with several labels has a row for each.
    path: Paths
    type: Word = "node"  #: The type of the labelled nodes.
    id: Column = 0  #: The column of node IDs.
    label: Column = 1  #: The column of labels.
    split: Column | None = None  #: A column that marks each node as `train`, `validation` or `test`.
