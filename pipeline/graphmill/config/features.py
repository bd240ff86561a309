"""The `features` section: one entry for each table of side features."""

from typing import Annotated, NamedTuple, Self

from pydantic import model_validator

from graphmill.config.base import OneOrMore, Word
from graphmill.config.edges import Column, Paths
from graphmill.config.files import FileOptions

KINDS = ("slots", "bags", "sparse", "dense", "text")
Columns = Annotated[list[Column], OneOrMore]


class FeatureColumn(NamedTuple):
    kind: str
    column: int | str

    @property
    def role(self) -> str:
        return f"{self.kind}.{self.column}"


class FeatureTable(FileOptions):
    path: Paths  #: The files or lake table to read. `{date}` is the data date.
    type: Word | None = None  #: The node type that the features describe. By default it is the entry's name.
    id: Column = 0  #: The column of node IDs.
    slots: Columns = []  #: Columns with one category in each cell.
    bags: Columns = []  #: Columns with any number of categories in each cell.
    sparse: Columns = []  #: Columns of `category:weight` pairs.
    dense: Columns = []  #: Columns with a number or a vector in each cell.
    text: Columns = []  #: Columns of free text in any language, such as a title or a description.

    @model_validator(mode="after")
    def _has_columns(self) -> Self:
        if not self.feature_columns:
            raise ValueError(f"name at least one column, under {', '.join(KINDS[:-1])} or {KINDS[-1]}.")
        return self

    @property
    def feature_columns(self) -> list[FeatureColumn]:
        return [FeatureColumn(kind, column) for kind in KINDS for column in dict.fromkeys(getattr(self, kind))]

    @property
    def columns(self) -> dict[str, int | str]:
        """The column that plays each role."""
        return {"id": self.id, **{each.role: each.column for each in self.feature_columns}}
