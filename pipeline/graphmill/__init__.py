"""Recommendations and graph embeddings from edge lists and click logs, daily.

This module and `graphmill.airflow` are the whole public Python API.
"""

from typing import TYPE_CHECKING, Any

from graphmill.errors import GraphmillError, InputError

if TYPE_CHECKING:
    from graphmill.quickstart.functions import embed, fit
    from graphmill.reader import Embeddings, load

__all__ = ["Embeddings", "GraphmillError", "InputError", "embed", "fit", "load"]


def __getattr__(name: str) -> Any:
    # Airflow imports this package each time it parses the DAGs, and has no use for pyarrow.
    if name in ("Embeddings", "load"):
        from graphmill import reader

        return getattr(reader, name)
    if name in ("embed", "fit"):
        from graphmill.quickstart import functions

        return getattr(functions, name)
    raise AttributeError(f"module 'graphmill' has no attribute '{name}'")
