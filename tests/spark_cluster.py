"""A Spark standalone cluster on loopback, from the pip package, whose workers a test can kill."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pyspark

from graphmill.runtime.processes import child, kill_tree

HOST = "127.0.0.1"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


class SparkCluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self._processes = folder, {}
        with socket.create_server((HOST, 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"spark://{HOST}:{self._port}"

    def start_master(self):
        self._start("master", "master.Master", "--port", self._port)
        while "Starting Spark master" not in (said := (self.folder / "master/log").read_text()):
            assert self._processes["master"].poll() is None, said
            time.sleep(0.2)

    def start_worker(self, name):
        self._start(name, "worker.Worker", "--cores", 1, "--memory", "512m", "--work-dir", "work", self.url)

    def settings(self, credentials):
        """A config's `spark` section. The workers have no credentials of their own."""
        conf = {
            "spark.driver.host": HOST,
            "spark.driver.defaultJavaOptions": QUICK_JVM,
            "spark.executor.defaultJavaOptions": QUICK_JVM,
            "spark.executor.memory": "512m",
            **{f"spark.executorEnv.{name}": f"${{{name}}}" for name in credentials},
        }
        return {"master": self.url, "conf": conf}

    def driver_environment(self, credentials, folder):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "FSSPEC_"))}
        return inherited | credentials | {"SPARK_LOCAL_IP": HOST, "TMPDIR": str(folder)}

    def shuffle_files(self):
        """Each finished output of a shuffle, as (worker, file). Unlike a glob, a walk bears folders that vanish."""
        return {
            (name, file)
            for name in self._processes
            for _, _, files in os.walk(self.folder / name / "scratch")
            for file in files
            if file.startswith("shuffle_") and file.endswith(".index")
        }

    def destroy_worker(self, name):
        """End the worker, its executor and their Python, and take their disk away."""
        kill_tree(self._processes[name].pid)
        self._processes[name].wait()
        shutil.rmtree(self.folder / name / "scratch", ignore_errors=True)

    def _start(self, name, role, *arguments):
        folder, home = self.folder / name, Path(pyspark.__file__).parent
        (folder / "scratch").mkdir(parents=True)
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "FSSPEC_"))}
        environment = inherited | {
            "SPARK_HOME": str(home),
            "SPARK_SCALA_VERSION": "2.13",
            "SPARK_LOCAL_IP": HOST,
            "SPARK_LOCAL_DIRS": str(folder / "scratch"),
            "TMPDIR": str(folder / "scratch"),
            "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
        }
        command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", HOST, "--webui-port", 0]
        log = self.enter_context((folder / "log").open("wb"))
        process = child(
            [*map(str, [*command, *arguments])], environment, cwd=folder, stdout=log, stderr=subprocess.STDOUT
        )
        self._processes[name] = self.enter_context(process)
