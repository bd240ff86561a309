"""From a URL to the fsspec filesystem that serves it."""

from typing import Any
from urllib.parse import unquote

import fsspec

from graphmill.config.variables import expand_url, refuse_literal_secret
from graphmill.errors import InputError
from graphmill.store.retries import passing_fault

_EXTRAS = {"s3": "s3", "s3a": "s3"}
_KEEP_CREDENTIALS_IN_URL = ("http", "https")
# These hand every option that they do not know to the SSH client, and cache no listings.
_SSH = ("sftp", "ssh")


def connect(url: str) -> tuple[Any, str]:
    """Return the filesystem and the path within it. Both may hold the secrets that the URL names."""
    protocol = url.partition("://")[0]
    refuse_literal_secret(url, f"the {protocol}:// URL")
    try:
        driver = fsspec.get_filesystem_class(protocol.partition("::")[0])
    except ImportError as error:
        extra = _EXTRAS.get(protocol)
        fix = f'In a checkout of graphmill, run: pip install ".[{extra}]"' if extra else str(error)
        raise InputError(f"{url}: the driver for {protocol}:// is not installed.\n{fix}") from error
    except ValueError as error:
        raise InputError(f"{url}: {error}.\nGive a local path or a URL that fsspec knows.") from error

    # Other processes write here too, so a cached listing would be a wrong one.
    options: dict[str, Any] = {} if protocol in _SSH else {"use_listings_cache": False}
    full = expand_url(url)
    authority = full.partition("://")[2].partition("/")[0]
    credentials = authority.rpartition("@")[0]
    if ":" in credentials and protocol not in _KEEP_CREDENTIALS_IN_URL:
        # fsspec does not undo percent-encoding, without which a password could hold no / or #.
        found = driver._get_kwargs_from_urls(full)
        if "password" not in found:
            raise InputError(
                f"{url}: {protocol}:// takes no password in its URL.\nRemove it, and give the driver its "
                "credentials through the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        options |= {key: unquote(found[key]) for key in ("username", "password") if key in found}
        full = full.replace(f"{credentials}@", "", 1)
    try:
        filesystem, path = fsspec.core.url_to_fs(full, **options)
    except OSError as error:
        if "libhdfs" not in str(error) and "libjvm" not in str(error):
            raise
        raise InputError(
            f"{url}: Hadoop's client library did not load: {str(error).splitlines()[0]}\n"
            "Install Java and Hadoop's client, and set JAVA_HOME, HADOOP_HOME and "
            'CLASSPATH="$(hadoop classpath --glob)".'
        ) from error
    return filesystem, path


def has_folders(filesystem: Any) -> bool:
    """Whether it has real folders and a rename of its own, as HDFS and SFTP do and object stores do not."""
    return not filesystem.async_impl and type(filesystem).mv is not fsspec.AbstractFileSystem.mv


def exists(filesystem: Any, path: str) -> bool:
    """fsspec's own `exists` answers False to any error, an outage included."""
    try:
        filesystem.info(path)
    except FileNotFoundError as error:
        if passing_fault(error):
            raise
        return False
    return True
