"""`graphmill.fit` and `graphmill.embed`."""

import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.config.dates import data_date
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.quickstart.configs import (
    embeddings_config,
    given,
    lists_config,
    reason_to_accept,
    require_free,
    with_way_on,
)
from graphmill.reader import Embeddings, load
from graphmill.runner.plan import start_run
from graphmill.runner.preflight.machine import require_devices
from graphmill.runner.runner import Runner
from graphmill.runner.stages import steps_of


def fit(
    data: Any,
    *,
    user: str | int,
    item: str | int,
    time: str | int | None = None,
    catalog: Any = None,
    out: str | os.PathLike[str] | None = None,
) -> Embeddings:
    """Make the lists `for_user` and `similar` from a log, and return what `load` does. It needs the `spark` extra.

    `data` and `catalog` are each a path, or a pandas, Polars or Arrow table. `user`, `item` and `time` are columns of
    the log. The folder `out` gets the results and a config. Without it, they last as long as the result.
    """

    def configure(folder: Path) -> Config:
        require_free(folder, "fit")
        log = _as_file(data, folder / "input/log.parquet", [user, item, time])
        items = None if catalog is None else _as_file(catalog, folder / "input/catalog.parquet")
        return lists_config([log], user, item, time, items, folder)

    return _run(configure, out)


def embed(
    data: Any,
    *,
    algorithm: str | None = None,
    src: str | int | None = None,
    dst: str | int | None = None,
    src_type: str | None = None,
    dst_type: str | None = None,
    weight: str | int | None = None,
    edge_type: str | int | None = None,
    directed: bool = False,
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Embeddings:
    """Train embeddings from an edge list, and return what `load` does. It needs the `pipeline` extra.

    `data` and `out` are as in `fit`. The other arguments are a relation's keys, and `settings` are the algorithm's,
    such as `dim`. The algorithm is `deepwalk` by default, or `complex` with `edge_type`.
    """
    relation = given(
        src=src,
        dst=dst,
        src_type=src_type,
        dst_type=dst_type,
        weight=weight,
        edge_type=edge_type,
        directed=directed or None,
    )

    def configure(folder: Path) -> Config:
        require_free(folder, "embed")
        columns = None if None in (src, dst) else [src, dst, weight, edge_type]
        edges = _as_file(data, folder / "input/edges.parquet", columns)
        return embeddings_config([edges], relation, given(algorithm=algorithm) | settings, None, folder)

    return _run(configure, out)


def _run(configure: Callable[[Path], Config], out: str | os.PathLike[str] | None) -> Embeddings:
    with ExitStack() as cleanup:
        folder = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="graphmill-")) if out is None else out
        ).expanduser()
        config = configure(folder)
        accepted = reason_to_accept(config)
        try:
            run = start_run(config, data_date(None, config.timezone), accepted, accepted)
            require_devices(config)
            with Runner(run) as runner:
                for step in steps_of(run):
                    runner.execute(step)
        except InputError as error:
            if out is None:
                raise InputError(
                    f"{error}\nTo keep these files and the config, which you can then edit, give out."
                ) from None
            raise with_way_on(error, folder) from None
        model = load(run.versions.folder(str(run.published_version())).url)
        weakref.finalize(model, cleanup.pop_all().close)
    return model


def _as_file(data: Any, path: Path, needed: list[str | int | None] | None = None) -> str:
    """A table is saved at `path`. Only its `needed` columns are, if those go by name."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if not hasattr(data, "__arrow_c_stream__"):
        raise InputError(f"Give a path, or a pandas, Polars or Arrow table. This is a {type(data).__name__}.")
    try:
        table = pa.table(data)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"The table cannot be converted: {error}\nGive each column one type, as with astype(str)."
        ) from None
    names = [each for each in needed or () if each is not None]
    if names and set(names) <= set(table.column_names):
        table = table.select(list(dict.fromkeys(names)))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(list(map(_with_integers, table.columns)), table.column_names), path)
    return str(path)


def _with_integers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas turns a column of integers into floats when one is missing. Only those that it held exactly come back."""
    if pa.types.is_float64(column.type):
        with suppress(pa.ArrowInvalid):
            integers = column.cast(pa.int64())
            integers.cast(pa.float64())  # which refuses one beyond 2^53
            return integers
    return column
