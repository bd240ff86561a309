"""Messages on their way to a terminal or a log, which may quote IDs, cells and file names."""

from graphmill.errors import printable

INTERRUPTED = "interrupted. Finished stages are kept, so the same command goes on from there."
INTERRUPTED_STATUS = 130


def printable_lines(message: str) -> str:
    """Spell out every control character but the message's own line breaks."""
    return "\n".join(map(printable, message.split("\n")))
