"""The `validation` section: which bad rows a run tolerates."""

from pydantic import Field, PositiveFloat

from graphmill.config.base import Section


class Validation(Section):
    max_rejected_fraction: float = Field(0.0, ge=0, le=1)
    max_volume_change: PositiveFloat | None = None
