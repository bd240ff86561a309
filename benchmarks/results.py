"""A benchmark's results, as a Markdown table and as JSON."""

import json
from pathlib import Path
from typing import Any


def report(rows: list[dict[str, Any]], out: Path | None) -> None:
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")
    if out:
        out.write_text(json.dumps(rows, indent=1) + "\n")
