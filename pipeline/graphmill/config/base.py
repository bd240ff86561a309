"""What every section of the config shares."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"
WORD_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_]{0,63}$"

# Names become folders and Airflow task ids.
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
# Types and relations also stand in metapaths and templates, where a hyphen has a meaning.
Word = Annotated[str, StringConstraints(pattern=WORD_PATTERN)]

# Limits lie far above any use. They keep a slip of the finger from overflowing a date or a size, or running for ever.
Count = Annotated[int, Field(ge=1, le=2**63 - 1)]
Repeats = Annotated[int, Field(ge=1, le=1_000_000)]
Amount = Annotated[float, Field(gt=0, le=1e9)]


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


# Lets a list of one be written without its brackets.
OneOrMore = BeforeValidator(_as_list)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )
