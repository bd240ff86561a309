"""The handover stage: a gated model's tables, and which row of the refit's graph starts from each."""

import numpy as np
import pyarrow as pa

from graphmill.export.formats import embedding_table, status_names
from graphmill.export.networks import weight_files
from graphmill.export.state import make_state
from graphmill.store.chunks import chunks_of, read_ids, read_vectors
from graphmill.store.outputs import Handover, Status, WarmStartMap, WarmStartPart
from graphmill.store.parts import indices_in, parquet_bytes
from graphmill.store.records import write_file
from graphmill.store.run import Run


def hand_over(run: Run, model: str, attempt: str) -> Handover:
    """The two graphs number their nodes differently, so one type's IDs are in memory at a time."""
    root, final, parts = run.handover(model).folder, run.final.graph, []
    for path, data in weight_files(run, model):
        write_file(root / attempt, path, data)
    for kind in run.graph.output.types:
        later = final.output.type_named(kind.name)
        ids = read_ids(run.graph.folder, kind, np.arange(kind.count))
        indices = indices_in(ids, read_ids(final.folder, later, np.arange(later.count)))
        for chunk in chunks_of(run, kind):
            span, name = slice(chunk.start, chunk.stop), f"{kind.name}-{chunk.number:05d}.parquet"
            vectors, statuses = read_vectors(run, model, chunk)
            places = np.flatnonzero((indices[span] >= 0) & (statuses != Status.cold))
            links = {
                "place": places,
                "row": later.first_row + indices[span][places],
                "share": np.ones(len(places), np.float32),
                "own": np.ones(len(places), bool),
                "status": statuses[places],
            }
            embeddings = parquet_bytes(embedding_table(ids[span], vectors, status_names(statuses)), "none")
            state = parquet_bytes(make_state(run, model, chunk, ids[span], statuses), "none")
            parts.append(
                WarmStartPart(
                    type=kind.name,
                    embeddings=write_file(root / attempt, f"embeddings/{name}", embeddings),
                    state=write_file(root / attempt, f"state/{name}", state),
                    links=write_file(root, f"{attempt}/links/{name}", parquet_bytes(pa.table(links).sort_by("row"))),
                    num_departed=0,
                )
            )
    return Handover(folder=attempt, map=WarmStartMap(bequests=parts))
