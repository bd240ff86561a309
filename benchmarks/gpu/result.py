"""A row of the GPU benchmark's table."""

from typing import NamedTuple


class Result(NamedTuple):
    work: str
    on: str
    rate: str
    seconds: float | str = ""  # for all of the work, with its start-up
    quality: str = ""


def rate(count: float, seconds: float, unit: str) -> str:
    per_second = count / seconds
    return f"{per_second / 1e6:,.1f} million {unit}/s" if per_second >= 1e6 else f"{per_second:,.0f} {unit}/s"
