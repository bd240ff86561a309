"""The job that trains one model of a run."""

from typing import Any

from graphmill.config.edges import open_directions
from graphmill.dataset.facts import edge_types_of
from graphmill.store.run import Run
from graphmill.train.job import AnyJob, FactJob, GraphJob, SessionJob, WalkJob
from graphmill.train.parent import gated_model, parent_version


def make_job(run: Run, name: str) -> AnyJob:
    config, model, graph = run.config, run.config.models[name], run.graph
    fields: dict[str, Any] = {
        "name": name,
        "model": model,
        "seed": config.seed,
        "settings": config.train,
        "identity": run.training_identity(name),
        "types": graph.types,
        "stage_url": run.train(name).folder.url,
        "checkpoints_url": (run.home / f"checkpoints/{name}").url,
        "graph_url": run.dataset.folder.url,
        "features": graph.features,
    }
    # A warm model's refit starts from the parent again. Two trainings in a row would move its vectors twice as far.
    if parent := parent_version(run, name) or (gated_model(run, name) if run.view == "final" else None):
        fields["parent"] = parent
    if (inputs := model.inputs()).edge_types:
        _require_types_of_lists(run, name)
        events, edge_types = run.dataset.output.events, edge_types_of(config, graph)
        return FactJob(**fields, graph=graph, view=run.view, events=events, edge_types=edge_types)
    if not inputs.samples:
        if inputs.labels:
            fields |= {"labelled": run.labels.output, "labels_url": run.labels.folder.url}
        if (start := inputs.start_from) and "parent" not in fields:
            fields |= {"start": run.train(start).output, "start_url": run.train(start).folder.url}
        return GraphJob(**fields, graph=graph, directions=open_directions(config.edges))
    fields |= {"walks": run.walks(name).output, "walks_url": run.walks(name).folder.url}
    return SessionJob(**fields) if inputs.data == "sessions" else WalkJob(**fields)


def _require_types_of_lists(run: Run, name: str) -> None:
    """So that a misspelt one stops the run before the training."""
    edge_types = edge_types_of(run.config, run.final.graph)
    for each in run.config.models[name].topk.values():
        if each.edge_type is not None:
            edge_types.row_between(each.from_, each.to, each.edge_type)
