"""SeaweedFS on loopback: a real S3 server that a test can kill and start again."""

import json
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack

import s3fs

BUCKET = "graphs"
_PORTS = [f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class S3Server:
    def __init__(self, folder):
        assert shutil.which("weed"), "SeaweedFS is not on PATH. `make test` installs it."
        self.folder, self.process = folder, None
        self.ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self.endpoint, self.secret = f"http://127.0.0.1:{self.ports['s3.port']}", f"canary{uuid.uuid4().hex}"
        keys = [{"accessKey": "tester", "secretKey": self.secret}]
        identity = {"name": "tester", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.environment = {
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self.files = s3fs.S3FileSystem(
            key="tester",
            secret=self.secret,
            endpoint_url=self.endpoint,
            client_kwargs={"region_name": "us-east-1"},
            config_kwargs={"proxies": {}, "retries": {"max_attempts": 0}},
            use_listings_cache=False,
            skip_instance_cache=True,
        )

    def start(self):
        """Return once a write succeeds."""
        flags = {
            **self.ports,
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "master.electionTimeout": "1s",
            "volume.max": 64,
            "volume.preStopSeconds": 0,
            "s3.config": self.folder / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
        }
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        with (self.folder / "weed.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        while not self._takes_writes():
            assert self.process.poll() is None, (self.folder / "weed.log").read_text()[-2000:]
            time.sleep(0.2)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _takes_writes(self):
        try:
            socket.create_connection(("127.0.0.1", self.ports["s3.port"])).close()
            self.files.makedirs(BUCKET, exist_ok=True)
            # A new server holds a write until it has volumes. One that the client gives up on can still land later.
            for _ in range(2):
                self.files.pipe_file(f"{BUCKET}/ready", bytes(4096))
        except OSError:
            return False
        return True


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]
