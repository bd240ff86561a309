"""The sorted IDs of the types that lists are for or hold. One type's IDs are in memory at a time."""

from collections.abc import Iterator

import pyarrow as pa

from graphmill.store.chunks import chunk_rows
from graphmill.store.directory import directory_files
from graphmill.store.parts import read_table
from graphmill.store.run import Run


def directories(run: Run) -> Iterator[tuple[str, bytes]]:
    listed = {
        kind for model in run.config.models.values() for each in model.topk.values() for kind in (each.from_, each.to)
    }
    for kind in (kind for kind in run.graph.types if kind.name in listed and kind.count):
        ids = pa.concat_tables(read_table(run.dataset.folder, part, ["id"]) for part in kind.parts)["id"]
        titles = pa.nulls(len(ids), pa.string())
        if (settings := run.config.nodes.get(kind.name)) and settings.title:
            table = read_table(run.catalogue.folder, run.catalogue.output.tables[kind.name])
            titles = table[f"column {settings.title}"].combine_chunks()
        yield from directory_files(kind.name, ids, chunk_rows(run), titles)
