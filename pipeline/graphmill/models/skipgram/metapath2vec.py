"""metapath2vec (Dong et al. 2017)."""

from collections.abc import Collection, Iterator
from typing import Annotated

from pydantic import Field

from graphmill.config.base import OneOrMore
from graphmill.config.edges import Relation
from graphmill.config.metapath import parse_metapath
from graphmill.config.resources import InputSize
from graphmill.config.schema import Config
from graphmill.models.skipgram.base import WalkModel


class Metapath2Vec(WalkModel):
    """Skip-gram on random walks that follow given sequences of relations."""

    metapaths: Annotated[list[str], OneOrMore, Field(min_length=1)]  #: Paths such as `user -click-> item -> user`.

    def check(self, config: Config) -> Iterator[str]:
        for metapath in self.metapaths:
            try:
                parse_metapath(metapath, config.edges)
            except ValueError as error:
                yield str(error)

    def learns_from(self, edges: dict[str, Relation]) -> Collection[str]:
        return {way.relation for text in self.metapaths for way in parse_metapath(text, edges)}

    def count_starts(self, config: Config, size: InputSize) -> int:
        return sum(size.nodes[parse_metapath(text, config.edges)[0].src_type] for text in self.metapaths)
