"""A benchmark's results, as a Markdown table and as JSON."""

import json
from pathlib import Path
from typing import Any


def report(rows: list[dict[str, Any]], out: Path | None, sideways: bool = False) -> None:
    """`sideways` gives each result a column, for those with many measures."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    header, *body = zip(*lines, strict=True) if sideways else lines
    for cells in (header, ["---"] * len(header), *body):
        print("|", " | ".join(map(str, cells)), "|")
    if out:
        out.write_text(json.dumps(rows, indent=1) + "\n")
