"""`graphmill recommend`: lists for the sessions or carts in a file, from the live version."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer

from graphmill.cli.options import ConfigFile, KeepRules, ListName
from graphmill.cli.output import notes, results
from graphmill.config.loader import load_config
from graphmill.config.model import regular_models
from graphmill.config.sessions import USER, Sessions
from graphmill.errors import InputError
from graphmill.store.run import home_of


def recommend(
    config: ConfigFile,
    sessions: Annotated[str, typer.Option(metavar="FILE", help="One history per line, or a click log.")],
    out: Annotated[Path, typer.Option(metavar="FILE.parquet", help="Where to write id, neighbors and scores.")],
    model: Annotated[
        str | None, typer.Option(help="A model of the config. [default: the first session model, or else the first]")
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, max=1000, help="The number of items for each history.")] = 20,
    exclude_seen: Annotated[bool, typer.Option("--exclude-seen", help="Leave out a history's own items.")] = False,
    lines: Annotated[
        bool | None,
        typer.Option("--lines/--log", help="How to read the file. [default: as a log if it has the config's columns]"),
    ] = None,
    name: ListName = None,
    rules: KeepRules = True,
) -> None:
    """Make a list for each session or cart in a file. Items that the model does not know are skipped."""
    from graphmill.ingest.session_requests import how_to_read, read_session_requests
    from graphmill.reader import load, requests_of

    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file, such as {out / 'next.parquet'}.")
    settings = load_config(config)
    regular = regular_models(settings.models)
    model = model or next((key for key in regular if regular[key].inputs().data == "sessions"), next(iter(regular)))
    embeddings = load(home_of(settings).url, model)
    requests, totals = requests_of(embeddings), np.zeros(4, np.int64)
    server = requests.server(choice := requests.for_histories(name, rules))
    log = settings.sessions or Sessions(path=[sessions], format="lines")
    integer_types = [*settings.integer_types, *[choice.targets] * (server.targets.ids.type == "int64")]
    log = log.model_copy(update={"item_type": choice.targets})
    is_by_user = how_to_read(sessions, log, lines)[1].owners == [USER]
    out.parent.mkdir(parents=True, exist_ok=True)
    draft, writer = out.with_name(f".{out.name}.draft"), None
    try:
        for ids, items in read_session_requests(sessions, log, lines, integer_types):
            clicks = requests.clicks(choice, items)
            lists = server.lists(requests.owners(choice, _users_in(ids, is_by_user)), clicks, k, exclude_seen)
            table = lists.as_table(ids, server.targets.ids.take(lists.indices[lists.filled]))
            known = server.targets.at(clicks.items).known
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
            f"Sessions with no known item, which get the default list or an empty one: {empty:,}."
        )
    results.print(f"Wrote {count:,} lists from version {embeddings.version} to {out}")


def _users_in(ids: pa.Array, is_by_user: bool) -> list[str | None]:
    """Whose each session is, where a log says so."""
    users = ids.field("user") if isinstance(ids, pa.StructArray) else ids if is_by_user else pa.nulls(len(ids))
    texts: list[str | None] = users.cast(pa.string()).to_pylist()
    return texts
