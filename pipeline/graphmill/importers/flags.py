"""A command line, read as TensorFlow's flags read it."""

import re
from collections.abc import Collection, Sequence

_FLAG = re.compile(r"--?([A-Za-z_][\w.-]*)(?:=(.*))?", re.DOTALL)
_LAUNCHER = re.compile(r"(.*/)?(python[\d.]*|[\w.]+\.py)|-m|-u|tf_euler")


def parse_flags(words: Sequence[str], switches: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Return each flag's value under its name with two dashes, and warnings. `switches` take no separate value."""
    flags: dict[str, str] = {}
    warnings = []
    waiting = list(words)
    while waiting and _LAUNCHER.fullmatch(waiting[0]):
        waiting.pop(0)
    last = "the start"
    while waiting:
        if not (found := _FLAG.fullmatch(waiting.pop(0))):
            warnings.append(f"a word after {last} belongs to no flag, so it has no effect, as in Euler.")
            continue
        name, value = f"--{found[1]}", found[2]
        if value is None:
            if (negated := f"--{found[1].removeprefix('no')}") != name and negated in switches:
                name, value = negated, "false"
            elif name in switches or not waiting or _FLAG.fullmatch(waiting[0]):
                value = "true" if name in switches else ""
            else:
                value = waiting.pop(0)
        if flags.get(name, value) != value:
            warnings.append(f"{name} is given twice, and the last one counts.")
        flags[name], last = value, name
    return flags, warnings
