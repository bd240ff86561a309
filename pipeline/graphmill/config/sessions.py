"""The `sessions` section: a click log, and how it is cut into sessions, filtered and split."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from graphmill.config.base import Amount, Count, OneOrMore, Word
from graphmill.config.edges import Column, Paths
from graphmill.config.files import FileOptions

# The clicks' name among a run's inputs, and in a list's `exclude`.
SESSIONS = "sessions"
TEST_FILES = "sessions.test_path"
# Whom a next-item list can be for.
SESSION, USER = "session", "user"


class Sessions(FileOptions):
    path: Paths  #: A file, folder, glob or lake table, or a list of them. `{date}` stands for each day of the window.
    #: The column of session IDs. Name `session`, `user` or both, unless `format` is `lines` or `paddlerec`.
    session: Column | None = None
    user: Column | None = None  #: The column of user IDs.
    item: Column | None = None  #: The column of item IDs. It is required, unless `format` is `lines` or `paddlerec`.
    time: Column | None = None  #: The column of times, which orders the clicks.
    order: Column | None = None  #: A column of numbers that orders clicks with the same time.
    item_type: Word = "item"  #: The node type of the items.
    #: With `user` and no `session`, a pause longer than this starts a new session. By default it is 30.
    gap_minutes: Amount | None = None
    min_length: Count = 1  #: Drop sessions with fewer clicks than this.
    min_item_count: Count = 1  #: Drop items with fewer clicks than this.
    #: Hold out the sessions that end in the last N days, for evaluation. Set at most one of the `test_` keys.
    test_days: float | None = Field(None, gt=0, le=1_000_000)
    #: Hold out this share of the sessions, starting from the newest.
    test_fraction: float | None = Field(None, gt=0, le=0.5)
    test_path: Annotated[list[str], OneOrMore] = []  #: Files of test sessions. `{date}` is the data date.

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        given = [key for key in ("session", "user", "item", "time", "order") if getattr(self, key) is not None]
        if self.by_line and given:
            raise ValueError(f"format {self.format} has one session a line, and so no columns. Remove {given[0]}.")
        if not self.by_line and ("item" not in given or not {SESSION, USER} & set(given)):
            raise ValueError(
                "name the columns: item, and session or user. If each line is one session, set format: lines."
            )
        if self.cut_by_gap and self.time is None:
            raise ValueError("a user's clicks are cut into sessions by the gaps between them. Name the time column.")
        if self.gap_minutes and not self.cut_by_gap:
            raise ValueError("gap_minutes cuts a user's clicks into sessions, so it needs user and no session.")
        if self.item_type in (SESSION, USER):
            raise ValueError(f'item_type is "{self.item_type}", which names whom a list is for. Choose another.')
        return self

    @model_validator(mode="after")
    def _one_split(self) -> Self:
        if len(given := [key for key in ("test_days", "test_fraction", "test_path") if getattr(self, key)]) > 1:
            raise ValueError(f"{' and '.join(given)} each choose the test sessions. Keep one.")
        if self.test_days and self.time is None and not self.is_daily:
            raise ValueError("test_days needs the time column, or {date} in the path. Or use test_fraction.")
        return self

    @property
    def by_line(self) -> bool:
        return self.format in ("lines", "paddlerec")

    @property
    def every_prefix(self) -> bool:
        """Whether each click after the first is an example. A line of PaddleRec's is one example as it stands."""
        return self.format != "paddlerec"

    @property
    def cut_by_gap(self) -> bool:
        return self.user is not None and self.session is None

    @property
    def gap_microseconds(self) -> int | None:
        return round((self.gap_minutes or 30) * 60e6) if self.cut_by_gap else None

    @property
    def has_test(self) -> bool:
        return bool(self.test_days or self.test_fraction or self.test_path)

    @property
    def is_daily(self) -> bool:
        return any("{date}" in path for path in self.path)

    @property
    def sql(self) -> None:
        """Unlike a relation, sessions always come from files."""

    @property
    def columns(self) -> dict[str, int | str]:
        """The column that plays each role."""
        roles = self.model_dump(include={"session", "user", "item", "time", "order"}, exclude_none=True)
        return roles or {"item": 0}

    @property
    def owners(self) -> list[str]:
        return [SESSION] * (not self.cut_by_gap) + [USER] * (self.user is not None)
