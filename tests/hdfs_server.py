"""HDFS on loopback: a nameservice of two real NameNodes, and a DataNode, which a test can kill and start again."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from hdfs_native import Client, WriteOptions

from s3_server import free_ports

NAMESERVICE = "Lake"
_JAVA = f"{os.environ['JAVA_HOME']}/bin/java" if os.environ.get("JAVA_HOME") else "java"
_JARS = Path(__file__).parent.parent / ".tools/hdfs/jars"
_NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
_DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
_LOGGING = """log4j.rootLogger=INFO,file
log4j.appender.file=org.apache.log4j.ConsoleAppender
log4j.appender.file.layout=org.apache.log4j.TTCCLayout
"""


def write_settings(file, settings, more=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    properties = "".join(f"<property><name>{key}</name><value>{settings[key]}</value></property>" for key in settings)
    file.write_text(f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{properties}{more}</configuration>')


class HdfsServer:
    """It starts with the first NameNode standing by and the second active."""

    def __init__(self, folder):
        assert _JARS.is_dir(), "Hadoop's servers are not in .tools. `make test` installs them."
        self.folder, self.processes, self.active = folder, {}, "second"
        ports = [f"127.0.0.1:{port}" for port in free_ports(7)]
        self.addresses = {"first": ports[0], "second": ports[1]}
        self.client_settings = {
            "fs.defaultFS": f"hdfs://{NAMESERVICE}",
            "dfs.nameservices": NAMESERVICE,
            f"dfs.ha.namenodes.{NAMESERVICE}": "first,second",
            **{f"dfs.namenode.rpc-address.{NAMESERVICE}.{name}": port for name, port in self.addresses.items()},
        }
        self._settings = self.client_settings | {
            f"dfs.namenode.http-address.{NAMESERVICE}.first": ports[2],
            f"dfs.namenode.http-address.{NAMESERVICE}.second": ports[3],
            "dfs.datanode.address": ports[4],
            "dfs.datanode.http.address": ports[5],
            "dfs.datanode.ipc.address": ports[6],
            "dfs.datanode.hostname": "127.0.0.1",
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.namenode.shared.edits.dir": (folder / "edits").as_uri(),
            "dfs.ha.fencing.methods": "shell(true)",
            "dfs.namenode.safemode.extension": 0,
            "dfs.heartbeat.interval": 1,
            "dfs.replication": 1,
            "dfs.webhdfs.enabled": "false",
        }

    @property
    def url(self):
        """Of the active NameNode itself, which needs no settings on the client."""
        return f"hdfs://{self.addresses[self.active]}"

    @property
    def client(self):
        """hdfs-native's own, as the superuser unless HADOOP_USER_NAME is set."""
        return Client(self.url, {"dfs.client.failover.max.attempts": "0"})

    def start(self):
        for name in (*self.addresses, "data", "admin"):
            home = self.folder / name
            own = {"hadoop.tmp.dir": home / "state", "dfs.ha.namenode.id": name}
            write_settings(home / "hdfs-site.xml", self._settings | own)
            (home / "log4j.properties").write_text(_LOGGING)
            for page in ("hdfs", "datanode", "static"):
                (home / "webapps" / page).mkdir(parents=True)
        self._run("first", _NAMENODE, "-format", "-force")
        shutil.copytree(self.folder / "first/state", self.folder / "second/state")
        for name in (*self.addresses, "data"):
            self.launch(name)
        self.activate("second")

    def launch(self, name):
        self.processes[name] = self._java(name, _DATANODE if name == "data" else _NAMENODE)

    def activate(self, name):
        """Return once it takes writes. The other must be dead, or standing by."""
        self.active = name
        self._wait(
            lambda: self._run(
                "admin", "org.apache.hadoop.hdfs.tools.DFSHAAdmin", "-transitionToActive", name, "--forceactive"
            )
        )
        self._wait(self._write)

    def safe_mode(self, action):
        self._run("admin", "org.apache.hadoop.hdfs.tools.DFSAdmin", "-fs", self.url, "-safemode", action)

    def kill(self, *names):
        for name in names or list(self.processes):
            process = self.processes.pop(name)
            process.kill()
            process.wait()

    def _write(self):
        writer = self.client.inner.create(f"/ready/{time.time_ns()}", WriteOptions())
        writer.write(b"yes")
        writer.close()

    def _wait(self, action):
        while True:
            for name, process in self.processes.items():
                assert process.poll() is None, (self.folder / name / "log").read_text()[-3000:]
            try:
                return action()
            except (OSError, RuntimeError):
                time.sleep(0.3)

    def _run(self, name, *arguments):
        if self._java(name, *arguments).wait():
            raise RuntimeError((self.folder / name / "log").read_text()[-3000:])

    def _java(self, name, *arguments):
        # Verifying the servers' classes would load Jersey 1, which pyspark leaves out and only WebHDFS uses.
        options = ["-Xverify:none", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
        home = self.folder / name
        with (home / "log").open("ab") as log:
            command = [_JAVA, *options, "-cp", f"{home}:{_JARS}/*", *arguments]
            return subprocess.Popen(command, cwd=home, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
