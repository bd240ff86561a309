"""How an input file is read. Each setting replaces one of the reader's guesses."""

from typing import Literal

from graphmill.config.base import Section


class FileOptions(Section):
    header: Literal["auto"] | bool = "auto"
    separator: str = "auto"
    encoding: str = "auto"
