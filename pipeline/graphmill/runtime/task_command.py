"""The command line of `graphmill.task`, for those who start it."""

from urllib.parse import quote

LAUNCHED = "--launched"
ERROR_PREFIX = "error: "


def task_command(run_url: str, stage: str, **options: object) -> list[str]:
    """The arguments for Python. None needs quoting, so they pass through ssh's shell as they are."""
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    return ["-m", "graphmill.task", quote(run_url, safe="/:"), stage, *flags]


def last_error(output: str) -> str:
    """The error message with which a task's output ends, or else its last line."""
    _, found, message = f"\n{output}".rpartition(f"\n{ERROR_PREFIX}")
    return message.strip() if found else output.strip().rpartition("\n")[2]
