"""One entry of a model's `topk`: a list to publish for each node."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from graphmill.config.base import Count, OneOrMore, Section, Word
from graphmill.config.conditions import Cell, Where

FEW_USERS = 3  # an item with fewer is new

# The keys that decide which nodes a list holds, besides the scores.
RULE_KEYS = {"exclude", "only", "where", "boost", "pin", "max_lists", "max_per", "same", "fallback", "new_items"}

Metric = Literal["cosine", "dot"]
Fallback = Annotated[
    Literal["popular", False] | None, BeforeValidator(lambda value: False if value in (None, "off") else value)
]


class Boost(Section):
    where: Where = Field(min_length=1)  #: The conditions that a node must meet, on columns of `nodes`.
    by: float = Field(ge=1e-6, le=1e6)  #: The factor on its scores. Below 1, it buries the node.


class TopK(Section):
    from_: Word = Field("node", alias="from")  #: The type that gets lists. A session model also takes session or user.
    to: Word = "node"  #: The type of the nodes in each list.
    #: For `complex`, `distmult` and `transe`: the type of edge to predict, or a relation that has no `edge_type`.
    edge_type: Cell | None = None
    k: int = Field(20, ge=1, le=1000)  #: The most entries in a list.
    #: How vectors are compared. It is `dot` by default for `lightgcn` and the paper's `srgnn`.
    metric: Metric = "cosine"
    #: Relations whose edges, within the window, keep a node off a list. For next items, write `[sessions]`.
    exclude: Annotated[list[Word], OneOrMore] = []
    #: List only the nodes that these relations join to the owner. For next items, write `[sessions]`.
    only: Annotated[list[Word], OneOrMore] = []
    method: Literal["auto", "exact", "faiss"] = "auto"  #: How to search. `auto` uses faiss only for large tables.
    publish_index: bool = False  #: Use faiss, and publish the index with the version.
    #: List only nodes that meet a condition in each of these columns of `nodes`, as in `{price: {max: 50}}`.
    where: Where = {}
    boost: Annotated[list[Boost], OneOrMore, Field(max_length=5)] = []  #: Factors on the scores of some nodes.
    #: IDs that come first, in this order, where the other rules allow it.
    pin: Annotated[list[Cell], OneOrMore, Field(max_length=1000)] = []
    max_lists: Annotated[int, Field(ge=1, le=1_000_000_000)] | None = None  #: The most lists that may hold one node.
    #: The most entries that may share a value in each of these columns of `nodes`, as in `{brand: 3}`.
    max_per: dict[str, Count] = {}
    #: Columns of `nodes` in which an entry must have the same value as the node whose list it is.
    same: Annotated[list[str], OneOrMore] = []
    #: `popular` fills short lists and adds a default list. It is the default for `blend`, and `false` turns it off.
    fallback: Fallback = None
    #: The share of the slots that is kept for items with fewer than three users, so that they can earn a history.
    new_items: float = Field(0, ge=0, le=1)
    #: Add the column `because`, with the node's own neighbour that did most for each entry. With `boost` or `pin`, also
    #: add the column `rule`.
    explain: bool = False

    @property
    def conditions(self) -> dict[str, Where]:
        """By their keys."""
        return {"where": self.where} | {f"boost.{number}.where": each.where for number, each in enumerate(self.boost)}

    @property
    def rules(self) -> dict[str, Any]:
        """Those that are set."""
        return {key: value for key, value in self.model_dump(include=RULE_KEYS).items() if value}

    @property
    def columns(self) -> dict[tuple[str, str], str]:
        """The node types and columns that the rules name, each with its key."""
        named: dict[str, Iterable[str]] = {**self.conditions, "max_per": self.max_per, "same": self.same}
        found = {(self.to, column): f"{key}.{column}" for key, columns in named.items() for column in columns}
        return found | {(self.from_, column): f"same.{column}" for column in self.same}
