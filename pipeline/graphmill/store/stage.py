"""A stage's folder: one subfolder for each attempt, and the manifest of the attempt that won."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from graphmill.errors import GraphmillError
from graphmill.runtime.usage import measure_usage
from graphmill.store.location import Location
from graphmill.store.records import Document, Record

Output = TypeVar("Output", bound=Record)


class StageManifest(Document):
    seconds: float
    peak_memory: int
    output: dict[str, Any]
    tables: str = ""  # a fingerprint of the trained tables that it was made from, which differ with each training


def new_attempt() -> str:
    return uuid.uuid4().hex[:8]


@dataclass(frozen=True)
class Stage(Generic[Output]):
    name: str
    folder: Location
    output_type: type[Output]

    @property
    def manifest_file(self) -> Location:
        return self.folder / "manifest.json"

    def is_complete(self) -> bool:
        return self.manifest_file.exists()

    def is_stale(self, tables: str) -> bool:
        """Whether it is complete, but was made from other trained tables than those with this fingerprint."""
        return self.is_complete() and self.manifest.tables != tables

    @cached_property
    def manifest(self) -> StageManifest:
        if manifest := StageManifest.find(self.manifest_file):
            return manifest
        raise GraphmillError(f"The {self.name} stage has not finished: {self.manifest_file} is missing.")

    @cached_property
    def output(self) -> Output:
        return self.output_type.model_validate(self.manifest.output)

    def find_output(self) -> Output | None:
        """None until it is complete. After that, it asks the storage no more."""
        return self.output if "manifest" in vars(self) or self.is_complete() else None

    def discard(self) -> None:
        self.manifest_file.delete()
        for cached in ("manifest", "output"):
            vars(self).pop(cached, None)

    def commit(self, output: Output, seconds: float, peak_memory: int, tables: str = "") -> bool:
        """Make `output` the stage's result, unless another attempt has got there first."""
        manifest = StageManifest(
            seconds=seconds, peak_memory=peak_memory, output=output.model_dump(mode="json"), tables=tables
        )
        return self.manifest_file.create(manifest.to_bytes())

    def produce(self, work: Callable[[str], Output], tables: str = "") -> None:
        """Call `work` with the name of a fresh attempt, and commit what it returns."""
        attempt = new_attempt()
        with measure_usage() as usage:
            output = work(attempt)
        self.commit(output, usage.seconds, usage.peak_memory, tables)
