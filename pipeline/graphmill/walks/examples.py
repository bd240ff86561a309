"""The walks stage of a session model: the training sessions' examples, shuffled."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.dataset.clicks import Clicks
from graphmill.spark.exchange import Exchange
from graphmill.spark.jobs import task_name
from graphmill.store.outputs import StoredArray, Walks
from graphmill.store.parts import read_table, write_array
from graphmill.store.run import Run
from graphmill.store.splits import SPLITS_OF

_COLUMNS_PER_TASK = 128  # the width of an example, times the parts of sessions that a task shuffles together
_PART_BYTES = 4 << 20  # the trainer holds one part at a time


def generate_examples(run: Run, model_name: str, max_clicks: int, exchange: Exchange, attempt: str) -> Walks:
    settings, graph = run.config.sessions, run.graph
    assert settings
    root, graph_root, seed = run.walks(model_name).folder, run.dataset.folder, run.config.seed
    first_row, every_prefix = graph.type_named(settings.item_type).first_row, settings.every_prefix
    max_clicks = min(max_clicks, graph.stats["sessions"]["max_length"] - 1)
    learnt = [int(split) for split in SPLITS_OF[run.view]]
    step = max(1, _COLUMNS_PER_TASK // (max_clicks + 1))

    def write(start: int) -> StoredArray:
        # The sessions are stored in random order, so shuffling a few parts together mixes the examples well.
        parts = [read_table(graph_root, part, ["split", "items"]) for part in graph.sessions[start : start + step]]
        clicks = Clicks.of(pa.concat_tables(parts).filter(pc.field("split").isin(learnt))["items"])
        examples = Clicks(clicks.items + first_row, clicks.offsets).examples(max_clicks, every_prefix)
        order = np.random.default_rng([seed, start]).permutation(len(examples))
        stem = f"{attempt}/examples-{start:08d}-{task_name()}"
        return write_array(root, stem, examples[order].astype(np.int32), _PART_BYTES)

    written = exchange.for_each(range(0, len(graph.sessions), step), write, StoredArray)
    stored = StoredArray.joined(written)
    return Walks(walks=stored, per_epoch=stored.rows, short=0)
