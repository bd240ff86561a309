"""What the forks of graphmill share. Nothing here may keep a descriptor, or read a variable that tests set."""

# ruff: noqa: F401
import rich.progress
import sklearn.manifold
import sklearn.neural_network
import torch.distributed.run
import typer

import graphmill.ingest.expectations
import graphmill.ingest.validate
import graphmill.report
import graphmill.runner.runner
from graphmill.walks.sampling import mix
from shortcuts import compile_data_docs_once

mix(1, 2)  # Numba sets itself up at its first call
compile_data_docs_once()
