"""One entry of a model's `topk`: a list to publish for each node."""

from typing import Annotated, Literal

from pydantic import Field

from graphmill.config.base import OneOrMore, Section, Word

Metric = Literal["cosine", "dot"]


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
