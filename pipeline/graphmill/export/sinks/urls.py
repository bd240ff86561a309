"""Telling what is wrong with a sink's URL, without quoting what may be a secret."""

from collections.abc import Collection
from difflib import get_close_matches

from graphmill.errors import InputError


def unreadable_url(url: str, driver: str, known_options: Collection[str], example: str) -> InputError:
    """The driver's own message may quote the password. So may an option's name, unless it is near a known one."""
    names = [option.partition("=")[0] for option in url.partition("?")[2].split("&") if option]
    for number, name in enumerate(names, 1):
        if name in known_options:
            continue
        if nearest := get_close_matches(name, known_options, n=1, cutoff=0.8):
            return InputError(f'its URL has the option "{name}", which {driver} lacks. Did you mean "{nearest[0]}"?')
        return InputError(f"option {number} of its URL is unknown to {driver}. Remove it, or write it like {example}.")
    values = f"Check the value of {' and '.join(names)}, or write" if names else "Write"
    return InputError(f"{driver} cannot use its URL. {values} it like {example}.")
