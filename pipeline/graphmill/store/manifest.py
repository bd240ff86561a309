"""A published version's `manifest.json`."""

import datetime as dt
from typing import Any

from pydantic import model_validator

from graphmill.config.topk import Metric
from graphmill.store.location import Location
from graphmill.store.records import Document, Record, StoredFile
from graphmill.store.stage import Output, Stage


class PublishedModel(Record):
    algorithm: str
    dim: int  # 0 if it has no vectors
    table_shape: str
    statuses: dict[str, int]
    metric: Metric  # what its vectors are best compared by
    context_share: float = 0  # how much of the context table a walk model's embeddings hold
    shadow: bool = False

    @model_validator(mode="before")
    @classmethod
    def _add_the_metric(cls, fields: Any) -> Any:
        """Format 1 has none. These two of its models had the dot product."""
        if not isinstance(fields, dict) or "metric" in fields:
            return fields
        by_dot = str(fields.get("table_shape")).startswith(("lightgcn", "srgnn (paper)"))
        return {"metric": "dot" if by_dot else "cosine", **fields}


class VersionManifest(Document):
    version: str
    date: dt.date
    parent: str | None
    run: str  # the run's folder, relative to the home
    stages: list[str]
    day_rows: dict[str, int]  # by relation: the rows of the date's own partition
    volume_accepted: str | None
    models: dict[str, PublishedModel]
    files: list[StoredFile]
    quality_accepted: str | None = None  # why a model was published though it had failed a default gate
    copy_of: str | None = None  # the version that this one is, less the IDs that were deleted since
    window_rows: dict[str, dict[dt.date, int]] | None = None  # by relation: the rows of each day that it read
    failed_shadows: dict[str, str] = {}  # the shadow models that it goes without, each with the reason

    @property
    def key(self) -> str | None:
        """The content that its name was reserved for."""
        return next((name.removeprefix("export-") for name in self.stages if name.startswith("export-")), None)

    def stage(self, home: Location, name: str, output_type: type[Output]) -> Stage[Output] | None:
        """The last stage of that name that the version was made with. Retention may have cleared it since."""
        folders = [each for each in self.stages if each.startswith(f"{name}-")]
        return Stage(name, home / f"stages/{folders[-1]}", output_type) if folders else None
