"""The algorithms, one in each file. These names are the interface for adding one, which is provisional.

Airflow imports a config's algorithms each time it parses the DAG. So their files import torch, Numba and pyarrow only
inside functions.
"""

from graphmill.config.model import Inputs
from graphmill.config.resources import Resources
from graphmill.train.algorithm import Fitted, LocalAlgorithm

__all__ = ["Fitted", "Inputs", "LocalAlgorithm", "Resources"]
