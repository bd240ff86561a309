"""From a URL to the fsspec filesystem that serves it."""

import re
from importlib.util import find_spec
from typing import Any, NoReturn
from urllib.parse import unquote

import fsspec

from graphmill.config.variables import expand_url, refuse_literal_secret
from graphmill.errors import InputError
from graphmill.store.faults import masked_cause

CATALOG_URL = "iceberg://"

_HADOOP = ("hdfs", "viewfs")
_EXTRA = 'In a checkout of graphmill, run: pip install ".[{}]"'
_INSTALL = {
    **dict.fromkeys(("s3", "s3a"), _EXTRA.format("s3")),
    **dict.fromkeys(_HADOOP, _EXTRA.format("hdfs")),
    "abfss": "Run: pip install adlfs",
}
_HTTP = ("http", "https")
# These hand every option that they do not know to the SSH client, and cache no listings.
_SSH = ("sftp", "ssh")
# Many drivers would take it for the start of a query, and drop the rest of the path.
_WILDCARD_MARK = re.compile(r"\?(?![\w.-]+=)")
_PLACEHOLDER = "\U0010ffff"


class _NoFiles(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """What a catalog is to anything but the reader of tables: it names tables, and holds no files."""

    def ls(self, path: str, detail: bool = True, **_: Any) -> NoReturn:
        raise FileNotFoundError(path)

    def _open(self, path: str, mode: str = "rb", *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"{path}: names an Iceberg table, which can only be input.\nGive a path or URL of a file.")


def connect(url: str) -> tuple[Any, str]:
    """Return the filesystem and the path within it. Both may hold the secrets that the URL names."""
    protocol = url.partition("://")[0]
    refuse_literal_secret(url, f"the {protocol}:// URL")
    if url.startswith(CATALOG_URL):
        return _NoFiles(), url
    full = expand_url(url)
    credentials = full.partition("://")[2].partition("/")[0].rpartition("@")[0]
    if protocol not in _HADOOP and any(name in ("hdfs", "arrow_hdfs") for name in protocol.split("::")):
        raise InputError(
            f"{url}: this asks for pyarrow's HDFS driver, which cannot replace a file atomically.\n"
            f"Start the URL with hdfs://, which uses hdfs-native. {_INSTALL['hdfs']}"
        )
    if protocol in _HADOOP:
        if ":" in credentials:
            raise InputError(f"{url}: {protocol}:// takes no password in its URL.\nRemove it, and run kinit.")
        if not find_spec("hdfs_native"):
            raise InputError(f"{url}: the driver for {protocol}:// is not installed.\n{_INSTALL[protocol]}")
        from graphmill.store.hdfs import connect_hdfs

        return connect_hdfs(full)
    driver = _find_driver(url, protocol)

    # Other processes write here too, so a cached listing would be a wrong one.
    options: dict[str, Any] = {} if protocol in _SSH else {"use_listings_cache": False}
    if protocol.rpartition("::")[2] in _HTTP:
        return fsspec.core.url_to_fs(full, **options)  # type: ignore[no-any-return]
    if ":" in credentials:
        # fsspec does not undo percent-encoding, without which a password could hold no / or #.
        found = driver._get_kwargs_from_urls(full)
        if "password" not in found:
            raise InputError(
                f"{url}: {protocol}:// takes no password in its URL.\nRemove it, and give the driver its "
                "credentials through the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        options |= {key: unquote(found[key]) for key in ("username", "password") if key in found}
        full = full.replace(f"{credentials}@", "", 1)
    filesystem, path = fsspec.core.url_to_fs(_WILDCARD_MARK.sub(_PLACEHOLDER, full), **options)
    return filesystem, path.replace(_PLACEHOLDER, "?")


def has_folders(filesystem: Any) -> bool:
    """Whether it has real folders and a rename of its own, as SFTP does and object stores do not."""
    return not filesystem.async_impl and type(filesystem).mv is not fsspec.AbstractFileSystem.mv


def exists(filesystem: Any, path: str) -> bool:
    """fsspec's own `exists` answers False to any error, including an outage or denied access."""
    try:
        filesystem.info(path)
    except NotADirectoryError:
        return False
    except FileNotFoundError as error:
        if masked_cause(error):
            raise
        return False
    return True


def list_folder(filesystem: Any, path: str) -> dict[str, dict[str, Any]]:
    """Each entry by its name, without the marker that an object store may have for the folder itself."""
    entries = {entry["name"].rstrip("/"): entry for entry in filesystem.ls(path, detail=True)}
    return {name.rpartition("/")[2]: entry for name, entry in entries.items() if name != path.rstrip("/")}


def _find_driver(url: str, protocol: str) -> Any:
    try:
        return fsspec.get_filesystem_class(protocol.partition("::")[0])
    except (ImportError, ValueError) as error:
        if isinstance(error, ValueError) and protocol not in _INSTALL:
            raise InputError(f"{url}: {error}.\nGive a local path or a URL that fsspec knows.") from error
        fix = _INSTALL.get(protocol, str(error))
        raise InputError(f"{url}: the driver for {protocol}:// is not installed.\n{fix}") from error
