"""The failures that graphmill explains to its user, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class GraphmillError(Exception):
    """Something failed that a retry may fix."""

    exit_code = 1


class InputError(GraphmillError):
    """The config or the data is at fault, so a retry cannot help.

    The message gives the file, the value, the rule and the fix.
    """

    exit_code = 2


def suggest(word: str, known: Iterable[str], or_else: str = "") -> str:
    """Return a sentence that offers the nearest known word, or else lists them all."""
    choices = list(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return or_else or (f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from.")


def printable(text: str) -> str:
    """Spell out control characters, which would otherwise hide or drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def require_extra(extra: str, *modules: str) -> None:
    """Name the extra to install if one of its modules is missing. Imports nothing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f'{" and ".join(missing)} not installed: this needs graphmill\'s "{extra}" extra.\n'
            f'In a checkout of graphmill, run: pip install ".[{extra}]"'
        )
