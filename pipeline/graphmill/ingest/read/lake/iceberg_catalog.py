"""An Iceberg table's current metadata, as its catalog has it.

The catalog's address and credentials are in pyiceberg's own configuration, and never leave this module.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

import pydantic
from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.utils.config import Config

from graphmill.errors import GraphmillError, InputError, printable, suggest
from graphmill.ingest.read.lake.iceberg_storage import MetadataStorage, without_variants
from graphmill.store.faults import permission_cause, transient_cause
from graphmill.store.retries import retrying, within

_ANSWER_SECONDS = 60  # pyiceberg's REST and Hive clients would wait for ever
_OWN_PROPERTIES = {
    "py-io-impl": f"{MetadataStorage.__module__}.{MetadataStorage.__name__}",
    "init_catalog_tables": "false",  # or reading would create tables in the wrong database
}
_NOT_THERE = (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError)
_MISCONFIGURED = (
    ValueError,
    ImportError,
    exceptions.BadRequestError,
    exceptions.NoSuchIcebergTableError,
    exceptions.NoSuchPropertyException,
    exceptions.NotInstalledError,
    exceptions.OAuthError,
    exceptions.ValidationError,
)
_PUBLIC_PROPERTY = re.compile(r"type|warehouse|.*(region|enabled|name)")
_SECRET_IN_URI = re.compile(r"(?<=://)[^/]*(?=@)|(?<==)[^&;]+")


def catalog_metadata(url: str) -> TableMetadata | None:
    """`url` is iceberg://CATALOG/NAMESPACE.TABLE. None if the catalog has no such table."""
    name, _, table = url.partition("://")[2].partition("/")
    config = Config()
    if not (properties := config.get_catalog_config(name)):
        raise InputError(
            f'{url}: pyiceberg\'s configuration has no catalog "{name}". {suggest(name, config.get_known_catalogs())}\n'
            f"Describe it in .pyiceberg.yaml, or set PYICEBERG_CATALOG__{name.upper().replace('-', '_')}__URI, "
            "wherever graphmill runs."
        )

    def ask() -> TableMetadata | None:
        try:
            return within(_ANSWER_SECONDS, partial(_load_table, name, properties, table), "the catalog")
        except GraphmillError:
            raise
        except Exception as error:
            raise _explain(url, error, properties) from None

    return retrying(url, ask)


def _load_table(name: str, properties: Mapping[str, Any], table: str) -> TableMetadata | None:
    with load_catalog(name, **{**properties, **_OWN_PROPERTIES}) as catalog:
        if isinstance(catalog, RestCatalog):  # which sends the metadata itself
            catalog._session.hooks["response"].append(_hide_variants)
        try:
            return catalog.load_table(table).metadata
        except exceptions.NoSuchIcebergTableError:
            raise
        except _NOT_THERE:
            return None


def _hide_variants(response: Any, **_: Any) -> None:
    response._content = without_variants(response.content)


def _explain(url: str, error: Exception, properties: Mapping[str, Any]) -> Exception:
    """An error of the kind that decides whether to try again, with no secret in it or behind it."""
    # pydantic quotes the catalog's answer, which may hold credentials for the storage.
    said = "its answer is not an Iceberg catalog's" if isinstance(error, pydantic.ValidationError) else str(error)
    for secret in sorted(_secrets(properties), key=len, reverse=True):
        said = said.replace(secret, "***")
    said = printable(f"{type(error).__name__}: {' '.join(said.split())[:400]}")
    if transient_cause(error):
        return ConnectionError(said)
    fix = "Check its settings and credentials in .pyiceberg.yaml or the PYICEBERG_ variables, and the table's name."
    kind = InputError if isinstance(error, _MISCONFIGURED) or permission_cause(error) else GraphmillError
    return kind(f"{url}: the catalog did not give the table: {said}\n{fix}")


def _secrets(properties: Mapping[str, Any]) -> Iterator[str]:
    """Any value may be one, and so may each half of a `name:secret`."""
    for key, value in properties.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif not _PUBLIC_PROPERTY.fullmatch(key):
            for text in _SECRET_IN_URI.findall(value) if key.endswith("uri") else [str(value)]:
                parts = [text, *re.split(r"[:\s]", text)]
                yield from (form for part in parts for form in (part, unquote(part)) if len(form) >= 4)
