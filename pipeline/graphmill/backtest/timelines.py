"""An input by the day: the rows of each later day, and for an undated input what it held at the end of a date."""

import datetime as dt
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.backtest.logs import ROWS, LogReader, only_input
from graphmill.config.dates import zone_of
from graphmill.config.edges import Relation
from graphmill.config.files import FileOptions
from graphmill.config.schema import Config
from graphmill.config.sessions import Sessions
from graphmill.errors import InputError
from graphmill.ingest.partitions import dates_with_input, missing_inputs
from graphmill.store.location import Location
from graphmill.store.parts import TableWriter, read_table

DAY = dt.timedelta(1)
_COLUMN_OF = {"session": "src", "item": "dst", "order": "place"}  # where a role's column has another name in `ROWS`
_DAYS_TRIED = 7  # where the dates cannot be listed, as with a query


class DailyInput:
    """A day's rows are those of its partition."""

    def __init__(self, config: Config, name: str) -> None:
        settings = config.inputs[name]
        self._config = only_input(config, name, path=[path for path in settings.path if "{date}" in path])
        self._has_times, self._partition = settings.time is not None, lru_cache(3)(self._read)

    def rows_on(self, day: dt.date) -> pa.Table:
        """Less those that the day before had already, as when each day's export repeats the older rows."""
        rows = self._partition(day)
        if not (self._has_times and len(rows)):
            return rows
        try:
            return rows.join(self._partition(day - DAY).select(keys := ["src", "dst", "time"]), keys, None, "left anti")
        except InputError:  # which stops that day's run too
            return rows

    def newest_day(self, until: dt.date) -> dt.date | None:
        listed = [day for day in map(dt.date.fromisoformat, dates_with_input(self._config)) if day <= until]
        days = reversed(listed) if listed else (until - back * DAY for back in range(_DAYS_TRIED))
        return next((day for day in days if len(self._partition(day))), None)

    def _read(self, day: dt.date) -> pa.Table:
        return ROWS.empty_table() if missing_inputs(self._config, day) else LogReader(self._config, day).table()


class UndatedInput:
    """The undated part of an input with times. It is read once, into a copy. Days end in the config's time zone."""

    def __init__(self, config: Config, name: str, folder: Location, date: dt.date) -> None:
        self._settings, self._folder, self._zone = config.inputs[name], folder, zone_of(config.timezone)
        paths = [path for path in self._settings.path if "{date}" not in path]
        reader, writer = LogReader(only_input(config, name, path=paths), date), TableWriter(folder, "whole/part")
        self.num_unreadable = 0
        for batch in reader.batches():
            readable = batch.filter(pc.and_(batch["problem"].is_null(), batch["time"].is_valid()))
            self.num_unreadable += len(batch) - len(readable)
            writer.add(readable)
        self._parts, self.integer_types = writer.close(), reader.integer_types

    @property
    def cut_settings(self) -> Relation | Sessions:
        """The input's settings, for reading what `cut` has written."""
        plain = FileOptions(decimal=".").model_dump() | {"path": [(self._folder / "cut").url]}
        roles = {role: role for role in self._settings.columns}
        return self._settings.model_copy(update=plain | roles | ({"sql": None} if self._settings.sql else {}))

    def cut(self, date: dt.date) -> bool:
        """Write the rows up to the end of the date. Returns whether there are any."""
        (self._folder / "cut").delete()
        writer = TableWriter(self._folder, "cut/part")
        for part in self._parts:
            rows = read_table(self._folder, part).filter(pc.field("time") < self._start_of(date + DAY))
            columns = {role: rows[_COLUMN_OF.get(role, role)] for role in self._settings.columns}
            for batch in pa.table(columns | {"time": rows["time"].cast(pa.timestamp("us", "UTC"))}).to_batches():
                writer.add(batch)
        return bool(writer.close())

    def rows_on(self, day: dt.date) -> pa.Table:
        in_day = (pc.field("time") >= self._start_of(day)) & (pc.field("time") < self._start_of(day + DAY))
        tables = (read_table(self._folder, part).filter(in_day) for part in self._parts)
        return pa.concat_tables([ROWS.empty_table(), *tables])

    def newest_day(self, until: dt.date) -> dt.date | None:
        parts = (read_table(self._folder, part, ["time"])["time"].to_numpy() for part in self._parts)
        times = np.concatenate([np.empty(0, np.int64), *parts])
        if not len(times := times[times < self._start_of(until + DAY)]):
            return None
        return dt.datetime.fromtimestamp(int(times.max()) // 1_000_000, self._zone).date()

    def _start_of(self, day: dt.date) -> int:
        return int(dt.datetime.combine(day, dt.time(), self._zone).timestamp()) * 1_000_000
