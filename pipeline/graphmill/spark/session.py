"""One Spark session, started on first use, with its noise sent to a log file."""

import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import TYPE_CHECKING

import psutil

from graphmill.config.schema import Spark as SparkSettings
from graphmill.config.sharding import MAX_THREADED_BYTES, MAX_THREADED_EVENTS
from graphmill.config.variables import conceal, expand, has_variables
from graphmill.errors import GraphmillError, InputError
from graphmill.runtime import progress
from graphmill.runtime.processes import kill_tree
from graphmill.runtime.usage import repeating, usable_cores, usable_memory
from graphmill.spark.installation import require_java, require_spark
from graphmill.store.location import Location
from graphmill.store.log_files import filtered_pipe, local_log

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from graphmill.spark.exchange import Exchange

_SMALL_INPUT_BYTES = 4 << 20
_PARTITIONS = "spark.sql.shuffle.partitions"
_REDACTION, _SPARKS_REDACTION = "spark.redaction.regex", "(?i)secret|password|token|access[.]?key"
# Not a user's own keys: a query that says ${spark.shop.region} would get asterisks for a hidden one.
_CONNECTOR_KEYS = ("spark.hadoop.", "spark.sql.catalog.", "spark.executorEnv.", "spark.yarn.appMasterEnv.")
_LOCAL_TASK_ATTEMPTS = 2
_HASH_JOIN_HEAP = 1 << 30  # for each core
# The JVM's optimising compiler takes cores from the tasks. A small job ends before it has paid for itself, and in a
# large one it pays only for what runs for each row.
_QUICK_COMPILER_ONLY = "-XX:TieredStopAtLevel=1"
_OPTIMISE_ONLY_HOT_CODE = (
    "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=24000 "
    "-XX:Tier4CompileThreshold=600000 -XX:Tier4BackEdgeThreshold=400000"
)


def driver_memory(input_bytes: int) -> int:
    """The heap of a local Spark, which spills to disk past it."""
    return max(1 << 30, min(usable_memory() // 4, (1 << 30) + 40 * input_bytes))


def spark_conf(settings: SparkSettings, input_bytes: int) -> dict[str, str]:
    conf = {
        "spark.master": settings.master,
        "spark.app.name": "graphmill",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
        "spark.sql.pyspark.jvmStacktrace.enabled": "false",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        # Spark takes any table that Python reads for tiny. So it may broadcast only what it has measured.
        "spark.sql.autoBroadcastJoinThreshold": "-1",
        "spark.sql.adaptive.autoBroadcastJoinThreshold": "10m",
        # Inlines WITH clauses. Otherwise each query renumbers them, and misses the cache of a frame that has one.
        "spark.sql.legacy.ctePrecedencePolicy": "LEGACY",
    }
    if settings.master.startswith("local"):
        compiling = _QUICK_COMPILER_ONLY if input_bytes < _SMALL_INPUT_BYTES else _OPTIMISE_ONLY_HOT_CODE
        master, heap = _local_master(settings.master), driver_memory(input_bytes)
        conf |= {
            "spark.master": master,
            "spark.python.daemon.module": "graphmill.spark.daemon",
            # Each large buffer is new memory, and in small pages a quarter of a task's time goes to touching it.
            "spark.executorEnv.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
            "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",  # so that Arrow's buffers get those pages too
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": f"{heap >> 20}m",
            "spark.driver.defaultJavaOptions": f"-XX:+UseParallelGC -XX:+UseTransparentHugePages {compiling}",
        }
        # Hash joins take less than half the time of sorting, but cannot spill.
        if (cores := re.match(r"local\[(\d+)", master)) and heap >= int(cores[1]) * _HASH_JOIN_HEAP:
            conf["spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold"] = "64m"
    own = {key: str(value).lower() if isinstance(value, bool) else value for key, value in settings.conf.items()}
    # Spark writes its settings into event logs, and hides only those whose key or value fits a pattern.
    # It writes Hadoop's a second time, without their prefix.
    if secret_keys := [key for key in own if key.startswith(_CONNECTOR_KEYS) and has_variables(str(own[key]))]:
        patterns = (re.escape(key.removeprefix("spark.hadoop.")) for key in secret_keys)
        own[_REDACTION] = "|".join([str(own.get(_REDACTION, _SPARKS_REDACTION)), *patterns])
    return conf | own


def _local_master(master: str) -> str:
    """A local Spark tries each task once, unless its master says otherwise."""
    master = master.replace("*", str(usable_cores()))
    found = re.fullmatch(r"local(?:\[(\d+)\])?", master)
    return f"local[{found[1] or 1},{_LOCAL_TASK_ATTEMPTS}]" if found else master


class LazySpark:
    """Owns the session and its JVM. Stages that find their work done never start either."""

    def __init__(self, settings: SparkSettings, log_file: Location, input_bytes: int = 0) -> None:
        self.settings, self.log_file, self._input_bytes = settings, log_file, input_bytes
        self._session: SparkSession | None = None
        self._cleanup = ExitStack()

    @property
    def session(self) -> "SparkSession":
        if self._session is None:
            self._session = self._start()
        return self._session

    def exchange(self, num_rows: int = 0) -> "Exchange":
        """For work that needs no SQL, and shuffles so many rows. Threads hold all of those in memory.

        It starts no Java for small input, unless the config says how to run Spark.
        """
        from graphmill.spark.threads import ThreadExchange

        is_small = self._input_bytes <= MAX_THREADED_BYTES and num_rows <= MAX_THREADED_EVENTS
        if is_small and self.settings == SparkSettings():
            return ThreadExchange(self._cleanup.enter_context(TemporaryDirectory(prefix="graphmill-")))
        return self.executors

    @property
    def executors(self) -> "Exchange":
        from graphmill.spark.exchange import Exchange

        return Exchange(self.session)

    def count_tasks(self, rows: int) -> int:
        """The number of shuffle partitions for so many rows, unless the config has one."""
        cores = self.exchange(rows).num_cores
        fitting = max(min(cores, 1 + rows // 50_000), cores * round(rows / 2_000_000 / cores))
        return int(expand(str(self.settings.conf.get(_PARTITIONS, fitting)), f"spark.conf.{_PARTITIONS}"))

    def size_shuffles(self, rows: int) -> None:
        self.session.conf.set(_PARTITIONS, self.count_tasks(rows))

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Cut a failed job's pages of stack trace down to its cause. The rest is in the log."""
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException, PythonException

        try:
            with _failing_as_interrupted():
                yield
        except GraphmillError as error:
            error.args = (self._conceal(str(error)),)  # it may quote a catalog's driver
            raise
        except (Py4JError, PySparkException) as error:
            message = self._conceal(str(error))
            lines = [line for line in message.splitlines() if line.strip() and not line.startswith("\t")]
            if isinstance(error, PythonException):
                lines = [line for line in lines if re.match(r"[\w.]+(Error|Exception)\b", line)][-1:] or lines
            cause = "\n".join(line[:400] for line in lines[:2])
            if "OutOfMemoryError" in str(error):
                cause += "\nRaise spark.driver.memory (or spark.executor.memory on a cluster) under spark.conf."
            raise GraphmillError(f"A Spark job failed: {cause}\nSpark's log: {self.log_file}") from None

    def close(self) -> None:
        self._session = None
        self._cleanup.close()

    def _conceal(self, text: str) -> str:
        return conceal(text, map(str, self.settings.conf.values()))

    def _start(self) -> "SparkSession":
        spark = require_spark()
        java = require_java(spark)
        from py4j.protocol import Py4JError
        from pyspark import SparkContext
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession

        progress.report(0, "starting Spark")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if self.settings.master.startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        path = self._cleanup.enter_context(local_log(self.log_file))
        conf = spark_conf(self.settings, self._input_bytes)
        public = [(key, value) for key, value in conf.items() if not has_variables(value)]
        filled = {key: expand(value, f"spark.conf.{key}") for key, value in conf.items()}
        # Spark quotes a setting that it cannot use, and libraries quote what they were given.
        logging_output = self._cleanup.enter_context(ExitStack())
        pipe = logging_output.enter_context(filtered_pipe(path, self._conceal))
        _silence_py4j()
        self._cleanup.callback(_stop)
        try:
            with _redirect_output(pipe), _keeping_interrupt_handler():
                _launch(public)
                session = SparkSession.builder.config(map=dict(filled)).getOrCreate()
        except (Py4JError, PySparkException) as error:
            output = str(error)
            if SparkContext._gateway is None:  # the JVM has ended, and only its log says why
                logging_output.close()
                output = path.read_text(errors="replace")
            message = "\n".join(self._conceal(output).splitlines()[:5])
            raise InputError(
                f"Spark did not start:\n{message}\nCheck the spark section. This is Spark {spark}, on Java {java}."
            ) from None
        self._cleanup.enter_context(repeating(lambda: _report_progress(session), 0.5))
        return session


def _launch(conf: list[tuple[str, str]]) -> None:
    """Start the JVM. pyspark puts `conf` on spark-submit's command line."""
    from pyspark import SparkConf, SparkContext

    others = set(psutil.Process().children())
    try:
        SparkContext._ensure_initialized(conf=SparkConf().setAll(conf))
    except KeyboardInterrupt:
        # The JVM ignores Ctrl-C, and one that is abandoned now would wait for ever.
        for process in set(psutil.Process().children()) - others:
            kill_tree(process.pid)
        raise


def _stop() -> None:
    """End the session and the JVM, however far they have started."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if started := SparkSession._instantiatedSession or SparkContext._active_spark_context:
        with suppress(Exception):  # the JVM may be gone already
            started.stop()
    if gateway := SparkContext._gateway:
        gateway.shutdown()
        gateway.proc.stdin.close()  # which the JVM takes as its signal to exit
        gateway.proc.wait()
    SparkContext._gateway = SparkContext._jvm = None


@cache
def _silence_py4j() -> None:
    """py4j logs tracebacks when a call is interrupted or fails, some of them to the root logger. It raises too."""
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    logging.root.addFilter(lambda record: Path(record.pathname).parent.name != "py4j")


@contextmanager
def _keeping_interrupt_handler() -> Iterator[None]:
    """pyspark takes over Ctrl-C, with a handler that calls the JVM in the middle of another call, and fails."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        yield


@contextmanager
def _failing_as_interrupted() -> Iterator[None]:
    """A Ctrl-C that strikes in one of py4j's finalizers is swallowed there, and only breaks the next call."""
    struck, handler = threading.Event(), signal.getsignal(signal.SIGINT)
    with _keeping_interrupt_handler():
        if callable(handler) and threading.current_thread() is threading.main_thread():

            def note(number: int, frame: FrameType | None) -> None:
                struck.set()
                handler(number, frame)

            signal.signal(signal.SIGINT, note)
        try:
            yield
        except Exception:
            if struck.is_set():
                raise KeyboardInterrupt from None
            raise


def _report_progress(session: "SparkSession") -> None:
    with suppress(Exception):  # the job itself reports a JVM that has died
        tracker = session.sparkContext.statusTracker()
        stages = [info for stage in tracker.getActiveStageIds() if (info := tracker.getStageInfo(stage))]
        if total := sum(stage.numTasks for stage in stages):
            done = sum(stage.numCompletedTasks for stage in stages)
            progress.report(done / total, f"Spark tasks {done}/{total}")


@contextmanager
def _redirect_output(descriptor: int) -> Iterator[None]:
    """pyspark gives the JVM our own output streams, so point those at the log while it starts."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(descriptor, stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
