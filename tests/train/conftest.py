import json
import uuid
from pathlib import Path

import pytest


@pytest.fixture
def sabotage(monkeypatch, tmp_path):
    """Arrange a fault in the processes started from here on. Returns a file that exists once it has struck."""

    def arrange(action, event="step", count=10, rank=1):
        marker = tmp_path / f"struck-{uuid.uuid4().hex}"
        plan = {"action": action, "event": event, "count": count, "rank": rank, "marker": str(marker)}
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "sabotage"))
        monkeypatch.setenv("SABOTAGE", json.dumps(plan))
        return marker

    return arrange
