"""The logs that a dataset holds: its events between users and items, and its sessions."""

from typing import NamedTuple

from graphmill.config.edges import directions_between
from graphmill.config.schema import Config
from graphmill.config.target import Target
from graphmill.dataset.edge_source import EdgeSource
from graphmill.dataset.log import Log
from graphmill.dataset.session_source import SessionSource
from graphmill.dataset.sharding import read_log
from graphmill.dataset.view import Dataset
from graphmill.spark.workers import Workers


class LogSpec(NamedTuple):
    users: tuple[str, ...]  # node types, whose numbers follow each other. With none, the users are the sessions
    items: str
    relations: tuple[str, ...] = ()  # by default, all that are learnt from
    target: Target | None = None  # without one, all events are worth the same

    @classmethod
    def behind(cls, config: Config, source: str, items: str, by_session: bool, target: Target | None) -> "LogSpec":
        """What tells how popular the entries of a list are: the relations from its type, or else from any."""
        if by_session:
            return cls((), items)
        linking = [kind for kind in config.node_types if directions_between(config.learnt_edges, kind, items)]
        return cls((source,) if source in linking or not linking else tuple(linking), items, target=target)

    def read(self, dataset: Dataset, workers: Workers) -> Log:
        return read_log(EdgeSource.of(dataset, *self) if self.users else SessionSource.of(dataset), workers)
