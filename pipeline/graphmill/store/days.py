"""What the gates have made of each day of each input, in `days/<key>/<date>.json`. It outlives the versions."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from graphmill.config.schema import Config
from graphmill.store.inputs import InputFile
from graphmill.store.records import Document, Record, fingerprint
from graphmill.store.run import home_of

Cause = Literal["size", "rows", "findings", "quality"]


class Passed(Record):
    rows: int
    accepted: bool  # by hand
    # Only for a day of a relation:
    usable: int | None = None  # the rows that were neither dropped nor rejected
    files: str = ""  # their fingerprint


class Stop(Record):
    """It keeps a day out of the windows of later dates, for as long as its `fingerprint_causes` is the same."""

    cause: Cause
    reason: str  # which quotes no ID, since versions repeat it
    fingerprint: str
    found_on: dt.date  # the data date of the run that stopped it, or left it out
    rows: int | None = None  # if they are the cause. They stand in for the stamp that a query lacks
    files: list[str] = []  # if quality is the cause: a fingerprint of each. Late files beside them mend nothing


class Day(Document):
    passed: Passed | None = None  # the last time that it did, perhaps with other files
    stop: Stop | None = None


def fingerprint_causes(
    cause: Cause, config: Config, name: str, files: list[InputFile], lists: dict[str, list[InputFile]]
) -> str:
    """A fingerprint of all that can have caused a stop. Once any of it is mended, the day is judged again."""
    own = files, config.inputs[name].model_dump()
    if cause == "quality":
        accepted = {gate for model in config.models for gate in config.thresholds_of(model).accept}
        return fingerprint(own, sorted(accepted), config.holdout.exists)
    if cause == "size":
        return fingerprint(own, config.validation.max_volume_change, config.validation.drop)
    rules = config.model_dump(include={"validation", "max_id", "id_type"})
    if cause == "rows":
        return fingerprint(own, rules)
    return fingerprint(own, rules, config.model_dump(include={"nodes", "features", "delete", "labels"}), lists)


class Days:
    """The key of an input is that of its settings, such as `edges.click` or `nodes.item`."""

    def __init__(self, config: Config) -> None:
        self._folder = home_of(config) / "days"

    def latest(self, key: str, until: dt.date, count: int) -> dict[dt.date, Day]:
        """Oldest first. A record that is damaged is left out, and its day is judged again."""
        files = [file for file in (self._folder / key).children() if file.name <= f"{until}.json"][-count:]
        with ThreadPoolExecutor(8) as pool:
            days = zip(files, pool.map(Day.find_intact, files), strict=True)
        return {dt.date.fromisoformat(file.name[:10]): day for file, day in days if day}

    def record_pass(self, key: str, date: dt.date, passed: Passed, stop: Stop | None = None) -> None:
        (self._folder / f"{key}/{date}.json").write(Day(passed=passed, stop=stop).to_bytes())

    def record_stop(self, key: str, date: dt.date, stop: Stop) -> None:
        file = self._folder / f"{key}/{date}.json"
        file.write((Day.find_intact(file) or Day()).model_copy(update={"stop": stop}).to_bytes())

    def clear_stop(self, key: str, date: dt.date) -> None:
        file = self._folder / f"{key}/{date}.json"
        if (day := Day.find_intact(file)) and day.stop and day.stop.cause == "quality":
            file.write(Day(passed=day.passed).to_bytes())
