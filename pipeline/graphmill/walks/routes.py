"""What a model's walks are: where they start, and which arcs each step may take."""

import logging
from dataclasses import dataclass

from graphmill.config.edges import open_directions
from graphmill.config.metapath import parse_metapath
from graphmill.config.samples import Samples
from graphmill.config.schema import Config
from graphmill.store.outputs import StoredGraph
from graphmill.walks.arcs import View

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Route:
    """Walks that start on the rows `first_row` onwards, and take each of `steps` in turn."""

    name: str
    first_row: int
    num_starts: int
    steps: tuple[View, ...]


def make_routes(config: Config, samples: Samples, graph: StoredGraph) -> list[Route]:
    if samples.metapaths:
        return [_metapath_route(text, config, samples.walk_length, graph) for text in samples.metapaths]
    return [Route("the graph", 0, graph.num_nodes, (tuple(open_directions(config.edges)),) * (samples.walk_length - 1))]


def _metapath_route(text: str, config: Config, walk_length: int, graph: StoredGraph) -> Route:
    path = parse_metapath(text, config.edges)
    if path[-1].dst_type == path[0].src_type:
        path *= walk_length
    elif len(path) + 1 < walk_length:
        log.warning(
            'metapath "%s" does not end on its first type, so it cannot repeat: its walks have %d nodes, not %d',
            *(text, len(path) + 1, walk_length),
        )
    start = graph.type_named(path[0].src_type)
    steps = tuple((direction,) for direction in path[: walk_length - 1])
    return Route(f'metapath "{text}"', start.first_row, start.count, steps)
