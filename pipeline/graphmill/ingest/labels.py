"""The labels of the graph's nodes, for supervised training and for evaluation. Needs no Spark."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.lists import Labels
from graphmill.errors import InputError
from graphmill.ingest.findings import explain_findings
from graphmill.ingest.id_sample import IdSample
from graphmill.ingest.matching import table_findings
from graphmill.ingest.read import Split
from graphmill.ingest.read.ids import plan_listed, raise_on_first, read_listed
from graphmill.ingest.spelling import spelling_hashes
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import find_indices
from graphmill.store.outputs import Labelled, LabelSplit, NodeType
from graphmill.store.parts import read_table, write_array
from graphmill.store.run import Run

MAX_CLASSES = 1000
_SPLITS = {"train": LabelSplit.train, "test": LabelSplit.test} | dict.fromkeys(
    ("val", "valid", "validation", "dev"), LabelSplit.validation
)
_TESTED_ONE_IN = 5


def store_labels(run: Run, attempt: str) -> Labelled:
    assert run.config.labels
    classes, labels = read_labels(run, run.config.labels)
    if not (labels[:, 2] == LabelSplit.train).any():
        raise InputError(
            f'labels has no training rows for nodes of the type "{run.config.labels.type}" in the graph.\n'
            "Check labels.type, labels.id and labels.split, or set supervised: false on the model."
        )
    stored = write_array(run.labels.folder, f"{attempt}/labels", labels)
    return Labelled(classes=classes, labels=stored, several=bool((np.diff(labels[:, 0]) == 0).any()))


def read_labels(run: Run, settings: Labels) -> tuple[list[str], Array]:
    """The classes in order, and the sorted (row, class, `LabelSplit`) of each label whose node is in the graph."""
    kind = run.graph.type_named(settings.type)
    columns = settings.model_dump(include={"id", "label", "split"}, exclude_none=True)
    batches = [
        _with_split(split, batch.filter(batch["label"].is_valid()), run.config.seed)
        for split in plan_listed(run.plan.lists["labels"], settings, columns)
        for batch in read_listed(split, kind.integer)
    ]
    if not batches:
        return [], np.empty((0, 3), np.int64)
    rows = pa.Table.from_batches(batches)
    classes = rows["label"].unique().sort()
    if len(classes) > MAX_CLASSES:
        raise InputError(f"labels has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check labels.label.")
    indices = find_indices(run.dataset.folder, kind, rows["id"].combine_chunks())
    if (indices < 0).any():
        _check_join(run, kind, rows["id"].unique())
    labels = np.column_stack([kind.first_row + indices, pc.index_in(rows["label"], classes), rows["split"]])
    labels = np.unique(labels[indices >= 0], axis=0)
    in_two_splits = (np.diff(labels[:, 0]) == 0) & (np.diff(labels[:, 2]) != 0)
    if in_two_splits.any():
        node = rows["id"][int(np.argmax(kind.first_row + indices == labels[in_two_splits.argmax(), 0]))]
        raise InputError(f'labels has the node "{node}" in more than one split. Keep each node in one.')
    return classes.to_pylist(), labels


def _check_join(run: Run, kind: NodeType, ids: pa.Array) -> None:
    labelled, in_graph = IdSample(), IdSample()
    labelled.add(ids, spelling_hashes(ids), run.plan.lists["labels"][0].url)
    for part in kind.parts:
        nodes = read_table(run.dataset.folder, part, ["id"])["id"].combine_chunks()
        in_graph.add(nodes, spelling_hashes(nodes), f'a node of the type "{kind.name}"')
    if lines := explain_findings(table_findings("labels", labelled, in_graph, must_join=True), run.config.validation):
        raise InputError("\n".join(lines))


def _with_split(split: Split, batch: pa.RecordBatch, seed: int) -> pa.RecordBatch:
    if "split" in batch.schema.names:
        indices = pc.index_in(pc.utf8_lower(batch["split"]), pa.array(list(_SPLITS)))
        raise_on_first(split, batch, indices.is_null(), "split", f"is not one of {', '.join(_SPLITS)}")
        splits = np.array(list(_SPLITS.values()))[indices.to_numpy()]
    else:
        # By ID, so that a warm start has never trained on a node that it is tested on.
        hashes = (
            hashlib.blake2b(f"{seed} {each}".encode(), digest_size=4).digest() for each in batch["id"].to_pylist()
        )
        splits = np.where(np.frombuffer(b"".join(hashes), "<u4") % _TESTED_ONE_IN, LabelSplit.train, LabelSplit.test)
    return pa.record_batch({"id": batch["id"], "label": batch["label"], "split": splits.astype(np.int64)})
