"""Messages on their way to a terminal or a log, which may quote IDs, cells and file names."""

from graphmill.errors import printable

INTERRUPTED = "interrupted. Finished stages are kept, so the same command goes on from there."
INTERRUPTED_STATUS = 130


class Terminated(KeyboardInterrupt):
    """SIGTERM. It cleans up as Ctrl-C does, but nobody is watching."""


def terminate(*_: object) -> None:
    raise Terminated("It was ended by SIGTERM, as by a time limit or a shutdown.")


def printable_lines(message: str) -> str:
    """Spell out every control character but the message's own line breaks."""
    return "\n".join(map(printable, message.split("\n")))
