"""A list's rules, as a version keeps them for the reader."""

from collections.abc import Iterator

from graphmill.dataset.view import Dataset
from graphmill.ranking.lists.queries import owner_type
from graphmill.store.list_rules import ListRules
from graphmill.store.run import Run
from graphmill.store.weights import copied_weights


def rule_files(run: Run, model: str, name: str) -> Iterator[tuple[str, bytes]]:
    """Yield each file's path in the version, and its content."""
    algorithm, stage = run.config.models[model], run.list_plan(model)
    plan = stage.output
    arrays, files = copied_weights(stage.folder, plan.rules[name], ListRules.folder(model, name))
    yield from files
    record = ListRules(
        owner_type=owner_type(Dataset.of(run), algorithm, algorithm.topk[name]),
        arrays=arrays,
        is_exact=name not in {*plan.indexes, *plan.member_indexes, *plan.allocations},
    )
    yield ListRules.path(model, name), record.to_bytes()
