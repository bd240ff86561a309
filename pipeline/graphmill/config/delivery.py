"""Where a version's lists are served, and who is told when something is wrong."""

from typing import Annotated

from pydantic import Field

from graphmill.config.base import Amount, OneOrMore, Section


class Sink(Section):
    url: str  #: A `postgresql://` or `redis://` URL. Its password, or the whole of it, goes in a variable.
    #: The lists to serve, each as `model.list`. By default it is all of them.
    lists: Annotated[list[str], OneOrMore] | None = None
    #: For Postgres with pgvector: the vectors to serve, each as `model.type`.
    vectors: Annotated[list[str], OneOrMore] = []
    #: Lists and vectors that the sink may go without, as after a rollback to a version that does not have them.
    allow_missing: Annotated[list[str], OneOrMore] = []
    #: The ID of another workdir, whose data in the sink this one may replace. The error about a shared sink gives it.
    take_over: str | None = None


class Alerts(Section):
    #: Apprise URLs. Most hold a token, so give each as a variable.
    to: Annotated[list[str], OneOrMore] = Field([], repr=False)
    late_hours: Amount = 1  #: How long Airflow waits for a day's input before it says that the day is late.
    #: How long after its publication a live version counts as stale. With `null` it never does.
    stale_hours: Amount | None = 36
