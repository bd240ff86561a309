"""The page of recipes, as one config and one program."""

import re
import textwrap
from pathlib import Path

from graphmill.config.yaml_text import parse_yaml

PAGE = Path(__file__).parents[1] / "docs/recipes.md"


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGE.read_text(encoding="utf-8"))


def merged(config, more):
    if not (isinstance(config, dict) and isinstance(more, dict)):
        return more
    return config | {key: merged(config.get(key), value) for key, value in more.items()}


def whole_config():
    """The blocks are read as one document, since they share an anchor."""
    config = {}
    for block in parse_yaml(
        "".join(f"-\n{textwrap.indent(each, '  ')}" for each in blocks("yaml")).encode(), str(PAGE)
    ):
        config = merged(config, block)
    return config
