"""`graphmill selftest`: whether this host can train, before a run finds out."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from graphmill.cli.output import notes, results
from graphmill.errors import GraphmillError, InputError, require_extra


def selftest(
    processes: Annotated[
        int | None,
        typer.Option(min=1, max=1024, help="How many ranks train together. [default: one a card, or 2 on a CPU]"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Train each kind of model on generated data, on every card and across ranks, and compare with the CPU."""
    require_extra("train", "torch", "numba")
    from graphmill.cli.selftest.host import inspect_host, problems_of
    from graphmill.cli.selftest.suite import run_tests

    host, console, tests = inspect_host(), notes if as_json else results, []
    if host.cards and (processes or 0) > len(host.cards):
        raise InputError(f"--processes is {processes}, and this host has {len(host.cards)} cards. Give at most that.")
    versions = {"driver": host.driver, "cuda": host.cuda, "torch": host.torch, "triton": host.triton}
    console.print(", ".join(f"{name} {each or 'none'}" for name, each in versions.items()))
    console.print(f"Cards: {', '.join(host.cards) or 'none, so only the CPU is tested'}")
    for problem in (problems := list(problems_of(host))):
        console.print(Text.assemble(("FAIL", "bold red"), f"  {problem}"))
    folder = Path(tempfile.mkdtemp(prefix="graphmill-selftest-"))
    for test in run_tests(folder, len(host.cards), processes or len(host.cards) or 2):
        tests.append(test)
        found = test.problem or f"{test.rate:>12,} {test.unit}/s, quality {test.quality:.3f}"
        mark = ("ok  ", "green") if test.passed else ("FAIL", "bold red")
        console.print(Text.assemble(mark, f"  {test.name:11}{test.device:10}{found}"))
    if as_json:
        found_on_host = {"format_version": 1, "versions": versions, "cards": host.cards, "problems": problems}
        print(json.dumps(found_on_host | {"tests": [test._asdict() for test in tests]}, indent=1))
    if failed := sum(not test.passed for test in tests):
        raise GraphmillError(f"{failed} of {len(tests)} tests failed. The ranks' logs are in {folder}.")
    shutil.rmtree(folder)
    if problems:
        raise GraphmillError(problems[0])
