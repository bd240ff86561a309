"""Steps of a frozen run, in a process of their own: `python -m graphmill.task RUN STAGES`.

Airflow tasks and launched hosts run this, so that the JVM ends, GPU memory is freed, and killing the task kills
the work.
"""

import argparse
import logging
import sys
import time
from urllib.parse import unquote

from graphmill.errors import GraphmillError, InputError
from graphmill.runner.results import describe_step
from graphmill.runner.runner import Runner
from graphmill.runner.stages import Step, is_trial, steps_of
from graphmill.runtime import progress
from graphmill.runtime.memory import explaining_memory
from graphmill.runtime.processes import die_with_parent, die_with_stdin
from graphmill.runtime.task_command import ERROR_PREFIX, LAUNCHED
from graphmill.runtime.terminal import INTERRUPTED, INTERRUPTED_STATUS, printable_lines
from graphmill.runtime.usage import limit_threads
from graphmill.store.run import Run

log = logging.getLogger("graphmill")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


def _execute(runner: Runner, step: Step) -> None:
    started = time.monotonic()
    with progress.in_lines(str(step), log.info), explaining_memory(f"The step {step}"):
        worked = runner.execute(step)
    if step.model in runner.failures:
        failure, error = runner.failures[step.model]
        kind = InputError if error is None or isinstance(error, InputError) else GraphmillError
        raise kind(failure.describe(step.model, runner.run.config.models[step.model].shadow))
    log.info("%s: %s", step, f"done in {time.monotonic() - started:.0f} s" if worked else "already complete")
    for line in describe_step(runner.run, step):
        log.info("  %s", line)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("run", type=unquote)
    parser.add_argument("stages", type=lambda text: text.split(","))
    parser.add_argument("--model")
    parser.add_argument("--shard", type=int)
    parser.add_argument("--host", type=int)
    parser.add_argument(LAUNCHED, action="store_true")
    arguments = parser.parse_args()
    die_with_stdin() if arguments.launched else die_with_parent()
    limit_threads()
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        run = Run.open(arguments.run)
        with Runner(run, arguments.host, launched=arguments.launched) as runner:
            for step in steps_of(run):
                is_shared = arguments.model is None and not is_trial(run.config, step)  # a trial has tasks of its own
                chosen = (is_shared or arguments.model == step.model) and arguments.shard in (None, step.shard)
                if chosen and step.stage in arguments.stages:
                    _execute(runner, step)
    except GraphmillError as error:
        print(f"{ERROR_PREFIX}{printable_lines(str(error))}", flush=True)
        return error.exit_code
    except KeyboardInterrupt:
        print(f"{ERROR_PREFIX}{INTERRUPTED}", flush=True)
        return INTERRUPTED_STATUS
    return 0


if __name__ == "__main__":
    sys.exit(main())
