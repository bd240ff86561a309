"""Hadoop's client settings, and what they make of the host in a URL."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementInclude, ElementTree

from graphmill.errors import InputError

Settings = dict[str, str]

_DEFAULT_PORT = 8020
_FAILOVER_PROVIDER = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"


def read_settings() -> Settings:
    """hdfs-native reads these files too, but not the files that they include, where mount tables usually are."""
    home = os.environ.get("HADOOP_HOME")
    folder = os.environ.get("HADOOP_CONF_DIR") or (home and f"{home}/etc/hadoop")
    settings: Settings = {}
    for file in (Path(folder, name) for name in ("core-site.xml", "hdfs-site.xml") if folder):
        # hdfs-native reports a file that does not parse. An include may be optional.
        with suppress(FileNotFoundError, ElementTree.ParseError):
            root = ElementTree.parse(file).getroot()
            with suppress(FileNotFoundError):
                ElementInclude.include(root, base_url=str(file))
            for each in root.iter("property"):
                settings[each.findtext("name", "").strip()] = each.findtext("value", "").strip()
    return {name: value for name, value in settings.items() if value}


def locate(url: str, settings: Settings) -> str:
    """Return `scheme://host` with the default filesystem and port filled in, or nothing if it is not Hadoop's."""
    scheme, address = urlsplit(url)[:2]
    default = settings.get("fs.defaultFS", "")
    if address in ("", "default") and (scheme == "hdfs" or default.startswith("viewfs:")):
        scheme, address = urlsplit(default)[:2]
    if scheme == "viewfs":
        return f"viewfs://{address or 'default'}"
    if scheme != "hdfs" or not address:
        return ""
    host = re.sub(r":\d+$", "", address)
    if f"dfs.ha.namenodes.{host}" in settings:
        return f"hdfs://{host}"
    return f"hdfs://{address}" if host != address else f"hdfs://{host}:{_DEFAULT_PORT}"


def mount_points(root: str, settings: Settings) -> dict[str, str]:
    """The URL behind each folder of a viewfs, or behind all of a plain HDFS. The folders end in a slash."""
    if root.startswith("hdfs://"):
        return {"/": root}
    links = _links(root, settings)
    return {f"{key.removeprefix(_table(root)).partition('.')[2].rstrip('/')}/": url for key, url in links.items()}


def native_mount_table(root: str, settings: Settings) -> Settings:
    """hdfs-native insists on a fallback, and on HDFS behind every link. Give it dummies, which no path may use."""
    if root.startswith("hdfs://"):
        return {}
    links = _links(root, settings)
    usable = {key: locate(url, settings) + urlsplit(url).path for key, url in links.items() if url.startswith("hdfs:")}
    if not usable:
        raise InputError(
            f"{root} has no mount table with a link to HDFS.\n"
            f"Set HADOOP_CONF_DIR to the folder whose core-site.xml has {_table(root)}.*"
        )
    return dict.fromkeys([f"{_table(root)}Fallback", *links], next(iter(usable.values()))) | usable


def without_observers(settings: Settings) -> Settings:
    """The settings that send every read to the active NameNode.

    An Observer lags behind it, and may lack a file that another process has just written. A client that does not
    ask for Observers is turned away by one, as by a standby.
    """
    providers = (key for key in settings if key.startswith("dfs.client.failover.proxy.provider."))
    return {key: _FAILOVER_PROVIDER for key in providers if "ObserverRead" in settings[key]}


def rotate_namenodes(settings: Settings, turns: int) -> Settings:
    """Have each nameservice start with another of its NameNodes."""
    rotated = dict(settings)
    for key in filter(lambda key: key.startswith("dfs.ha.namenodes."), settings):
        names = [name.strip() for name in settings[key].split(",")]
        first = turns % len(names)
        rotated[key] = ",".join(names[first:] + names[:first])
    return rotated


def allowed_permissions(settings: Settings) -> int:
    """What the umask leaves. It is written as `027`, or as `u=rwx,g=rx,o=`."""
    umask = settings.get("fs.permissions.umask-mode", "022")
    if re.fullmatch(r"[0-7]+", umask):
        return 0o777 & ~int(umask, 8)
    allowed = 0
    for people, rights in re.findall(r"([ugoa]+)=([rwx-]*)", umask):
        digit = 4 * ("r" in rights) + 2 * ("w" in rights) + ("x" in rights)
        for who in people:
            allowed |= digit * {"u": 0o100, "g": 0o010, "o": 0o001, "a": 0o111}[who]
    return allowed


def _table(root: str) -> str:
    return f"fs.viewfs.mounttable.{root.removeprefix('viewfs://')}.link"


def _links(root: str, settings: Settings) -> Settings:
    prefixes = (f"{_table(root)}.", f"{_table(root)}Fallback")
    return {key: url for key, url in settings.items() if key.startswith(prefixes)}
