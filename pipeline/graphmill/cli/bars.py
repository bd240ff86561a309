"""A stage's progress: a bar in a terminal, and lines when the output is piped."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from graphmill.cli.output import notes
from graphmill.runtime import progress


@contextmanager
def showing_progress(label: str) -> Iterator[None]:
    if not notes.is_interactive:
        with progress.in_lines(label, notes.print):
            yield
        return
    tracker = progress.Tracker()

    def draw() -> RenderableType:
        row = Table.grid(padding=(0, 1))
        text = Text(str(tracker), no_wrap=True, overflow="ellipsis")
        row.add_column(no_wrap=True)
        row.add_row(Text(label), ProgressBar(1, tracker.fraction, width=16), text)
        return row

    with progress.listening(tracker), Live(console=notes, transient=True, get_renderable=draw):
        yield
