"""Ask the report plugin for some paths of the DAG `daily`."""

import json
import sys
from pathlib import Path

from starlette.testclient import TestClient

from graphmill.airflow.plugin import ReportPlugin, read_page

if __name__ == "__main__":
    out, *paths = sys.argv[1:]
    client = TestClient(ReportPlugin.fastapi_apps[0]["app"])
    result = {
        "served": [read_page("daily", path) is not None for path in paths],
        "without_login": client.get(f"/daily/{paths[0]}").status_code,
    }
    Path(out).write_text(json.dumps(result))
