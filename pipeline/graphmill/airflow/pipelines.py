"""The pipelines that have pages: one for each config in the folder that GRAPHMILL_CONFIGS names, valid or not."""

import os
from pathlib import Path
from typing import NamedTuple

from graphmill.airflow.factory import broken_dag_id, timetable_of
from graphmill.config.loader import config_files, load_config
from graphmill.config.schema import Config
from graphmill.config.stand_in import name_in, stand_in_for
from graphmill.errors import InputError


class Pipeline(NamedTuple):
    name: str  # of the DAG whose readers may see it
    config: Config | None  # with an error, a stand-in that has only the name and the workdir
    error: str | None = None


def find_pipelines() -> dict[str, Pipeline]:
    """Of several with one name, the first valid one has the DAG, and so the pages."""
    files = config_files(folder) if (folder := os.environ.get("GRAPHMILL_CONFIGS")) else []
    pipelines: dict[str, Pipeline] = {}
    for pipeline in sorted(map(_pipeline_of, files), key=lambda each: (each.name, each.error is not None)):
        pipelines.setdefault(pipeline.name, pipeline)
    return pipelines


def _pipeline_of(file: Path) -> Pipeline:
    try:
        config = load_config(file)
        timetable_of(file, config)  # which checks the schedule
    except InputError as error:
        return Pipeline(name_in(file) or broken_dag_id(file), stand_in_for(file), str(error))
    return Pipeline(config.name, config)
