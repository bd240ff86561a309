"""One entry of a model's `topk`: a list to publish for each node."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from graphmill.config.base import Count, OneOrMore, Section, Word
from graphmill.config.files import Cells

FEW_USERS = 3  # an item with fewer is new

Metric = Literal["cosine", "dot"]
Fallback = Annotated[
    Literal["popular", False] | None, BeforeValidator(lambda value: False if value in (None, "off") else value)
]


class TopK(Section):
    from_: Word = Field("node", alias="from")  #: The type that gets lists. A session model also takes session or user.
    to: Word = "node"  #: The type of the nodes in each list.
    k: int = Field(20, ge=1, le=1000)  #: The most entries in a list.
    #: How vectors are compared. It is `dot` by default for `lightgcn` and the paper's `srgnn`.
    metric: Metric = "cosine"
    #: Relations whose edges, within the window, keep a node off a list. For next items, write `[sessions]`.
    exclude: Annotated[list[Word], OneOrMore] = []
    method: Literal["auto", "exact", "faiss"] = "auto"  #: How to search. `auto` uses faiss only for large tables.
    publish_index: bool = False  #: Use faiss, and publish the index with the version.
    #: List only nodes that have these values in these columns of `nodes`, as in `{in_stock: "yes"}`.
    where: dict[str, Cells] = {}
    #: The most entries that may share a value in each of these columns of `nodes`, as in `{brand: 3}`.
    max_per: dict[str, Count] = {}
    #: Columns of `nodes` in which an entry must have the same value as the node whose list it is.
    same: Annotated[list[str], OneOrMore] = []
    #: `popular` fills short lists and adds a default list. It is the default for `blend`, and `false` turns it off.
    fallback: Fallback = None
    #: The share of the slots that is kept for items with fewer than three users, so that they can earn a history.
    new_items: float = Field(0, ge=0, le=1)
    explain: bool = False  #: Add the column `because`: the node's own neighbour that did most for each entry.

    @property
    def columns(self) -> dict[tuple[str, str], str]:
        """The node types and columns that the rules name, each with its key."""
        named: dict[str, Iterable[str]] = {"where": self.where, "max_per": self.max_per, "same": self.same}
        found = {(self.to, column): f"{key}.{column}" for key, columns in named.items() for column in columns}
        return found | {(self.from_, column): f"same.{column}" for column in self.same}
