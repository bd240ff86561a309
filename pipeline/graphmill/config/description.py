"""What a config does, in plain sentences, for the DAG's docs and the pipeline's home page."""

from collections.abc import Iterator

from graphmill.config.conditions import describe_where
from graphmill.config.schema import Config
from graphmill.config.topk import TopK

_GATES = {
    "min_matched_auc": "its matched AUC is below",
    "min_auc": "its AUC is below",
    "min_recall": "its recall is below",
    "min_mrr": "its MRR is below",
    "min_accuracy": "its accuracy on the labels is below",
    "max_recall_drop": "its recall falls short of the previous version's by a share of more than",
}


def describe_config(config: Config) -> dict[str, list[str]]:
    """The sentences under each heading."""
    sections = {"Input": _inputs, "Models and lists": _models, "Gates": _gates, "Output": _outputs}
    return {heading: list(describe(config)) for heading, describe in sections.items()}


def _inputs(config: Config) -> Iterator[str]:
    when = f'on the schedule "{config.schedule}" ({config.timezone})' if config.schedule else "only when triggered"
    days = f"the {config.window_days} days up to its data date" if config.window_days > 1 else "its data date"
    yield f"It runs {when}, and a run reads {days}."
    for name, each in config.edges.items():
        yield f"Relation {name}, from {each.src_type} to {each.dst_type}: {', '.join(each.path) or 'a Spark query'}"
    if config.sessions:
        yield f"Sessions: {', '.join(config.sessions.path)}"
    for title, section in (("Catalogue", config.nodes), ("Features", config.features), ("Deleted IDs", config.delete)):
        yield from (f"{title} of {name}: {', '.join(each.path)}" for name, each in section.items())


def _models(config: Config) -> Iterator[str]:
    for name, model in config.models.items():
        vectors = f"vectors of {model.vector_dim} dimensions" if model.vector_dim else "no vectors"
        yield f"Model {name} is {model.algorithm}, with {vectors}."
        yield from (f"List {name}.{key} has {', '.join(_rules(each))}." for key, each in model.topk.items())


def _rules(topk: TopK) -> Iterator[str]:
    yield f"the best {topk.k} of type {topk.to} for each {topk.from_}"
    yield from (f"without those that it has in {relation}" for relation in topk.exclude)
    if topk.only:
        yield f"only those that it has in {' or '.join(topk.only)}"
    if topk.where:
        yield f"only where {describe_where(topk.where)}"
    yield from (f"scores times {each.by:g} where {describe_where(each.where)}" for each in topk.boost)
    if topk.pin:
        yield f"{' and '.join(topk.pin)} first"
    if topk.max_lists:
        yield f"no {topk.to} in more than {topk.max_lists} of these lists"
    yield from (f"at most {count} for each {column}" for column, count in topk.max_per.items())
    yield from (f"of the same {column}" for column in topk.same)
    if topk.new_items:
        yield f"with {100 * topk.new_items:g}% of the slots for new items"


def _gates(config: Config) -> Iterator[str]:
    checks, gates = config.validation, config.evaluate
    share = checks.max_rejected_fraction
    yield f"A run stops if {f'more than {100 * share:g}%' if share else 'any'} of an input's rows are rejected."
    if change := checks.max_volume_change:
        yield f"It stops if the day's rows differ from the usual number by more than {change:.0%}."
    elif change is None:
        yield "It stops if the day's rows are far from those of recent days."
    if change is False:
        yield "The size of the input is not checked."
    else:
        yield "It stops if the window, a catalogue or another table has lost many of its rows."
    holdout, held_out = config.holdout, f"{100 * gates.fraction:g}%"
    yield from (f"Models are tested on the {held_out} of {name} that is held out." for name in holdout.relations)
    if holdout.has_sessions:
        yield "Session models are tested on sessions that are held out."
    if holdout.exists:
        yield "It stops if a model has lost its signal, or its lists are clearly worse than the live ones."
    else:
        yield "Nothing is held out, so the quality of lists is not checked."
    if config.lists:
        yield "It stops if lists have lost their owners, have become empty or all fallback, or hold few items."
    if gates.accept:
        yield f"These gates are off: {', '.join(gates.accept)}."
    limits = {text: limit for key, text in _GATES.items() if (limit := getattr(gates, key)) is not None}
    yield from (f"A model stops the run if {text} {limit:g}." for text, limit in limits.items())


def _outputs(config: Config) -> Iterator[str]:
    yield f"Versions and their reports are in {config.workdir}/{config.name}/versions."
    for name, sink in config.sinks.items():
        yield f"Sink {name} serves {', '.join([*(config.lists if sink.lists is None else sink.lists), *sink.vectors])}."
