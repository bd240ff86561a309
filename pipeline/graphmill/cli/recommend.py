"""`graphmill recommend`: next-item lists for the sessions in a file, from the live version."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow.parquet as pq
import typer

from graphmill.cli.options import ConfigFile
from graphmill.cli.output import notes, results
from graphmill.config.loader import load_config
from graphmill.config.model import regular_models
from graphmill.errors import InputError
from graphmill.store.run import home_of


def recommend(
    config: ConfigFile,
    sessions: Annotated[str, typer.Option(metavar="FILE", help="One session per line, or a click log.")],
    out: Annotated[Path, typer.Option(metavar="FILE.parquet", help="Where to write id, neighbors and scores.")],
    model: Annotated[str | None, typer.Option(help="A model of the config. [default: the first session model]")] = None,
    k: Annotated[int, typer.Option("-k", min=1, max=1000, help="The number of items for each session.")] = 20,
    exclude_seen: Annotated[bool, typer.Option("--exclude-seen", help="Leave out a session's own items.")] = False,
    lines: Annotated[
        bool | None,
        typer.Option("--lines/--log", help="How to read the file. [default: as a log if it has the config's columns]"),
    ] = None,
) -> None:
    """List the likeliest next items of each session in a file. Items that the model does not know are skipped."""
    from graphmill.ingest.session_requests import read_session_requests
    from graphmill.reader import load, recommender_of

    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file, such as {out / 'next.parquet'}.")
    settings = load_config(config)
    if not settings.sessions:
        raise InputError(f"{config} has no sessions, and so no session model. For neighbours, use graphmill similar.")
    regular = regular_models(settings.models)
    model = model or next((name for name, each in regular.items() if each.inputs().data == "sessions"), None)
    embeddings = load(home_of(settings).url, model)
    recommender, totals = recommender_of(embeddings), np.zeros(4, np.int64)
    integer_types = [*settings.integer_types, *[settings.sessions.item_type] * (recommender.ids.type == "int64")]
    out.parent.mkdir(parents=True, exist_ok=True)
    draft, writer = out.with_name(f".{out.name}.draft"), None
    try:
        for ids, items in read_session_requests(sessions, settings.sessions, lines, integer_types):
            clicks = recommender.look_up(items)
            table, known = recommender.lists(ids, clicks, k, exclude_seen), recommender.is_known(clicks.items)
            writer = writer or pq.ParquetWriter(draft, table.schema, compression="zstd")
            writer.write_table(table)
            totals += len(ids), (np.diff(clicks.only(known).offsets) == 0).sum(), len(known), (~known).sum()
        if not writer:
            raise InputError(f"{sessions} has no sessions. Give one a line, with spaces or commas between its items.")
        writer.close()
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    count, empty, num_clicks, unknown = totals.tolist()
    if unknown:
        notes.print(
            f"{unknown:,} of {num_clicks:,} clicks are on items that the model does not know, and were skipped. "
            f"Sessions with no known item, whose lists are empty: {empty:,}."
        )
    results.print(f"Wrote {count:,} lists from version {embeddings.version} to {out}")
