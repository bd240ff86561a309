"""Conditions on columns, which a file's `where`, a list's `where` and a `boost` all take."""

import datetime as dt
import math
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from graphmill.config.base import OneOrMore, Section


def _as_cell(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError('put quotes round a decimal number, as in "1.10". For a range, use min and max')
    return str(value).lower() if isinstance(value, bool) else value


def _as_bound(value: Any) -> float | str:
    """A number, or else the text of a date."""
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    try:
        dt.datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("give a number, a date such as 2026-03-01, or a time such as 2026-03-01T18:00") from None
    return str(value)


Cell = Annotated[str, BeforeValidator(_as_cell)]
Cells = Annotated[list[Cell], OneOrMore, Field(min_length=1)]
Bound = Annotated[float | str, BeforeValidator(_as_bound)]


class Limits(Section):
    min: Bound | None = None  #: The lowest number, or the earliest date or time, that meets the condition.
    max: Bound | None = None  #: The highest or latest that meets it. A date stands for its whole day.
    not_: Cells | None = Field(None, alias="not")  #: Values that fail it.

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not (self.bounds or self.not_):
            raise ValueError("give min, max or not, or else the values themselves.")
        if len(set(map(type, self.bounds))) > 1:
            raise ValueError("min and max must both be numbers, or both be dates.")
        if isinstance(self.min, float) and isinstance(self.max, float) and self.min > self.max:
            raise ValueError("min is above max, so nothing can meet both. Swap them.")
        return self

    @property
    def bounds(self) -> list[float | str]:
        return [each for each in (self.min, self.max) if each is not None]


def _form_of(condition: Any) -> str:
    return "limits of a column" if isinstance(condition, dict | Limits) else "values of a column"


Condition = Annotated[
    Annotated[Cells, Tag("values of a column")] | Annotated[Limits, Tag("limits of a column")], Discriminator(_form_of)
]
Where = dict[str, Condition]  # JSON has only text for keys, so a position is held as its digits


def named_values(condition: Condition) -> list[str]:
    return (condition.not_ or []) if isinstance(condition, Limits) else condition


def describe_where(where: Where) -> str:
    return " and ".join(f"{column} is {_describe(condition)}" for column, condition in where.items())


def _describe(condition: Condition) -> str:
    if not isinstance(condition, Limits):
        return " or ".join(condition)
    bounds = {"at least": condition.min, "at most": condition.max}
    parts = [f"{word} {str(bound).removesuffix('.0')}" for word, bound in bounds.items() if bound is not None]
    return " and ".join([*parts, *(f"not {value}" for value in condition.not_ or ())])
