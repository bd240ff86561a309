"""Azure, GCS, S3 and HTTP as their drivers' source has them: URLs, status codes and refusals."""

import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from fsspec.asyn import AsyncFileSystem
from fsspec.utils import infer_storage_options

from graphmill.ingest.read import list_files
from graphmill.store import retries
from graphmill.store.location import Location
from graphmill.store.retries import OutageError, StorageError, retrying


class Blobs(AsyncFileSystem):
    """Takes URLs apart as adlfs does: the container goes to the path, and the account to the options."""

    protocol, cachable = "blobs", False
    keys = ("logs/d=1/", "logs/d=1/part-0", "logs/d=1/part-1.tmp", "logs/d=1/part-22", "logs/d=2/part-0")
    forbidden = None

    @classmethod
    def _strip_protocol(cls, path):
        parts = infer_storage_options(path if "://" in path else f"blobs://{path}")
        return f"{parts.get('username') or parts['host'].removesuffix('account.example')}{parts['path']}".strip("/")

    async def _info(self, path, **options):
        if path not in self.keys and not await self._find(path):
            raise FileNotFoundError(path)
        return {"name": path, "size": 1, "type": "file" if path in self.keys else "directory"}

    async def _find(self, path, prefix="", **options):
        if path == self.forbidden:
            raise OSError(f"Forbidden: {path}")
        found = [key for key in self.keys if key.startswith(f"{path}/{prefix}")]
        return {key: {"name": key, "size": 1, "type": "file"} for key in found}

    async def _ls(self, path, **options):
        path = path.rstrip("/")
        names = {key[len(path) + 1 :].partition("/")[0] for key in await self._find(path)}
        return [await self._info(f"{path}/{name}".rstrip("/")) for name in names]


fsspec.register_implementation("blobs", Blobs, clobber=True)


@pytest.mark.parametrize("root", ["blobs://logs@account.example", "blobs://account.example/logs", "blobs://logs"])
@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("d=1/", ["d=1/part-0", "d=1/part-22"]),
        ("d=1/part-?", ["d=1/part-0"]),
        ("d=1/*", ["d=1/part-0", "d=1/part-22"]),
        ("d=?/*0", ["d=1/part-0", "d=2/part-0"]),
        ("d=[2]", ["d=2/part-0"]),
        ("**/*2", ["d=1/part-22", "d=2/part-0"]),
    ],
)
def test_listed_files_keep_the_account_and_the_container(root, pattern, names):
    assert [file.url for file in list_files(f"{root}/{pattern}")] == [f"{root}/{name}" for name in names]


def test_a_glob_does_not_pass_over_a_forbidden_prefix(monkeypatch):
    monkeypatch.setattr(Blobs, "forbidden", "logs/d=2")
    with pytest.raises(PermissionError, match="Forbidden: logs/d=2"):
        list_files("blobs://logs/*/part-0")


def error(*kinds, **fields):
    """An error whose classes have these names, the most special first."""
    kind = Exception
    for name in reversed(kinds):
        kind = type(name, (kind,), {})
    made = kind("what the server said")
    vars(made).update(fields)
    return made


def azure(status):
    return error("HttpResponseError", "AzureError", status_code=status, response=error(status_code=status))


def wrapped(cause):
    outer = RuntimeError("Failed to remove")
    outer.__cause__ = cause
    return outer


@pytest.mark.parametrize(
    ("fault", "result"),
    [
        (azure(503), OutageError),
        (wrapped(azure(500)), OutageError),
        (error("ServiceRequestError", "AzureError"), OutageError),
        (error("ServiceResponseTimeoutError", "ServiceResponseError", "AzureError"), OutageError),
        (azure(403), PermissionError),
        (azure(409), StorageError),
        (error("HttpError", code=429), OutageError),
        (error("HttpError", code="503"), OutageError),
        (error("ReadTimeout", "Timeout", response=None), OutageError),
        (error("HttpError", code=401), PermissionError),
        (error("HttpError", code=400), StorageError),
        (error("ClientError", response={"ResponseMetadata": {"HTTPStatusCode": 409}}), OutageError),
    ],
)
def test_a_status_decides_whether_to_try_again(fault, result, monkeypatch):
    def fail():
        raise fault

    monkeypatch.setenv(retries.RETRY_VARIABLE, "0")
    with pytest.raises(result, match="what the server said") as caught:
        retrying(f"cloud://{uuid.uuid4().hex}/key", fail)
    assert type(caught.value) is result


class Status(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(int(self.path[1:]))

    def do_HEAD(self):
        self.do_GET()


@pytest.mark.slow
def test_over_http_only_a_missing_file_is_missing():
    with ThreadingHTTPServer(("127.0.0.1", 0), Status) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root = Location(f"http://127.0.0.1:{server.server_port}")
        try:
            assert list_files(f"{root}/404") == list_files(f"{root}/410") == []
            for status, kind in {"401": PermissionError, "403": PermissionError, "400": StorageError}.items():
                file = root / status
                for action in (lambda file: list_files(file.url), Location.exists, Location.open, Location.read):
                    with pytest.raises(kind, match=f"{status}, message="):
                        action(file)
        finally:
            server.shutdown()
