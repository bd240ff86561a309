"""An input file as a run froze it."""

from pydantic import BaseModel, ConfigDict


class InputFile(BaseModel):
    model_config = ConfigDict(frozen=True)

    url: str
    size: int
    stamp: str  # changes when the content does: an ETag or a modification time
