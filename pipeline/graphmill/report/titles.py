"""The catalogue's titles of the nodes that a report names."""

import pyarrow as pa

from graphmill.store.chunks import find_indices
from graphmill.store.parts import read_table
from graphmill.store.run import Run


def read_titles(run: Run, nodes: set[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """By type and ID, for those that have one."""
    titles: dict[tuple[str, str], str] = {}
    for kind, settings in run.config.nodes.items():
        ids = [id for its_type, id in nodes if its_type == kind]
        if ids and settings.title and (catalogue := run.catalogue.find_output()):
            indices = find_indices(run.dataset.folder, run.graph.type_named(kind), pa.array(ids))
            table = read_table(run.catalogue.folder, catalogue.tables[kind], [f"column {settings.title}"])
            found = table.column(0).take(pa.array(indices, mask=indices < 0)).to_pylist()
            titles |= {(kind, id): title for id, title in zip(ids, found, strict=True) if title}
    return titles
