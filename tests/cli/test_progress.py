import io
import threading

import pytest
from rich.console import Console

from graphmill.cli import bars
from graphmill.runtime import progress


def test_passes_and_parts_become_one_fraction_that_only_rises():
    tracker, seen = progress.Tracker(), []
    with progress.listening(tracker):
        with progress.part(0, 0.4, passes=2):
            for fraction in (0, 0.5, 0, 0.5, 0):
                progress.report(fraction)
                seen.append(tracker.fraction)
        with progress.part(0.4, 1), progress.part(0.5, 1):
            progress.report(0.5)
            seen.append(tracker.fraction)
    assert seen == pytest.approx([0, 0.1, 0.2, 0.3, 0.3, 0.85])


def test_a_silent_stage_still_gets_lines(monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    lines, enough = [], threading.Event()
    with progress.in_lines("train main", lambda line: (lines.append(line), "25%" in line and enough.set())):
        progress.report(0.25, "loss 1.5")
        assert enough.wait(30)
    assert lines[0] == "train main: started"
    assert all(words in lines[-1] for words in ("train main: 25% after", "a minute", "left", "loss 1.5"))


def test_a_terminal_gets_a_bar_with_the_time_left(monkeypatch):
    monkeypatch.setattr(
        bars, "notes", Console(file=(screen := io.StringIO()), force_interactive=True, force_terminal=True, width=100)
    )
    with bars.showing_progress("graph"):
        progress.report(0.5, "[bold]tasks")
    assert all(words in screen.getvalue() for words in ("━", "50% after", "left", "[bold]tasks"))
