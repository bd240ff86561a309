"""What the recommenders share that learn from who took what, with no epochs and no vectors."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np

from graphmill.config.base import OneOrMore, Word
from graphmill.config.edges import directions_between
from graphmill.config.resources import Resources
from graphmill.errors import suggest
from graphmill.train.algorithm import Fitted, LocalAlgorithm, OtherFits

if TYPE_CHECKING:
    from graphmill.config.resources import Devices, InputSize
    from graphmill.config.schema import Config
    from graphmill.dataset.interactions import Interactions
    from graphmill.dataset.view import Dataset
    from graphmill.ranking.scorers import Scorer
    from graphmill.ranking.stored import StoredModel

Arrays = dict[str, Any]

_ROW_BYTES = 120  # of an input row, while the log and its validation split are sorted
_WORKING_BYTES = 600 << 20  # the blocks of a product
_VALIDATION_CELLS, _VALIDATION_USERS = 1e8, (1000, 10_000)


class Task(NamedTuple):
    """One log to learn from. Lists that would read the same log share a task."""

    number: int
    users: tuple[str, ...]  # node types
    items: str
    by_history: bool = False  # whether a list ranks items for a user
    by_item: bool = False  # whether one ranks them for another item
    repeats: bool = True  # whether some list for users may hold the user's own items


class CollaborativeFilter(LocalAlgorithm):
    #: The relations to learn from. By default, all that join the two types.
    relations: Annotated[list[Word], OneOrMore] = []

    @abstractmethod
    def fit_log(
        self, log: "Interactions", task: Task, dataset: "Dataset", others: OtherFits
    ) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays, and what validation found."""

    def stored_bytes(self, num_items: int) -> int:
        """Besides the users' histories."""
        return 4 * num_items

    def check(self, config: "Config") -> Iterator[str]:
        for name in self.relations:
            if name not in config.edges:
                yield f'relations has "{name}", which is no relation. {suggest(name, config.edges)}'
            elif not config.edges[name].learn:
                yield f'relations has "{name}", which has learn: false. Remove one of the two.'
        for name, each in self.topk.items():
            if not self._users_of(config, each.from_, each.to):
                yield f'list "{name}" needs a relation that joins {each.from_} to {each.to}. Add one.'

    def estimate(self, config: "Config", size: "InputSize", devices: "Devices") -> Resources:
        rows = max(size.rows, size.num_edges) + size.clicks.total
        kept = 20 * rows + sum(self.stored_bytes(size.nodes[task.items]) for task in set(self.tasks(config).values()))
        advice = "Shorten window_days, set graph.min_degree, or use a host with more memory."
        return Resources(_ROW_BYTES * rows + 3 * kept + _WORKING_BYTES, disk=2 * kept, advice=advice)

    def learnt_for(self, config: "Config") -> list[Any]:
        return [[*types, *task] for types, task in self.tasks(config).items()]

    def fit(self, dataset: "Dataset") -> Fitted:
        return self.fit_with(dataset, OtherFits())

    def fit_with(self, dataset: "Dataset", others: OtherFits) -> Fitted:
        tasks = self.tasks(dataset.config)
        known = {kind: np.zeros(count, bool) for kind, count in dataset.counts.items()}
        arrays: Arrays = {}
        findings = {}
        for task in dict.fromkeys(tasks.values()):
            log, start = self.read_log(task, dataset), 0
            own, findings[self.title_of(task)] = self.fit_log(log, task, dataset, others)
            arrays |= {f"{task.number}-{name}": array for name, array in own.items()}
            known[task.items][log.items] = True
            active = np.bincount(log.users, minlength=log.shape[0]) > 0
            for kind in task.users:
                known[kind] |= active[start : (start := start + dataset.counts[kind])]
        for (source, target), task in tasks.items():
            arrays.setdefault(f"task-{target}-{target}", np.array([task.number, 0]))  # for the reader's `similar`
            arrays[f"task-{source}-{target}"] = np.array([task.number, task.users == (source,)])
        return Fitted(arrays, known=known, metrics={"validation": findings})

    def read_log(self, task: Task, dataset: "Dataset") -> "Interactions":
        from graphmill.dataset.sources import edge_interactions

        return edge_interactions(dataset, task.users, task.items, self.relations)

    def scorer(self, stored: "StoredModel") -> "Scorer":
        from graphmill.models.recommenders.scorers import LinearScorer

        return LinearScorer(stored)

    def tasks(self, config: "Config") -> dict[tuple[str, str], Task]:
        """By the two types of each list and of the holdout. With neither, by those of each relation."""
        pairs = [(each.from_, each.to) for each in self.topk.values()]
        named = [config.evaluate.holdout] if config.evaluate.holdout else () if pairs else self._learnt(config)
        pairs += [(config.edges[name].src_type, config.edges[name].dst_type) for name in named]
        logs = {pair: (users, pair[1]) for pair in sorted(pairs) if (users := self._users_of(config, *pair))}
        tasks: dict[tuple[str, str], Task] = {}
        for number, (users, items) in enumerate(sorted(set(logs.values()))):
            sources = [source for (source, _), log in logs.items() if log == (users, items)]
            lists = [each for each in self.topk.values() if ((each.from_,), each.to) == (users, items)]
            by_history = [(source,) == users for source in sources]
            learnt = directions_between({name: config.edges[name] for name in self._learnt(config)}, users[0], items)
            repeats = any(way.relation not in each.exclude for each in lists for way in learnt)
            task = Task(number, users, items, any(by_history), not all(by_history), repeats)
            tasks |= {(source, items): task for source in sources}
        return tasks

    @staticmethod
    def title_of(task: Task) -> str:
        return f"{' and '.join(task.users)} to {task.items}"

    def _learnt(self, config: "Config") -> list[str]:
        return [name for name in config.learnt_edges if name in self.relations or not self.relations]

    def _users_of(self, config: "Config", source: str, target: str) -> tuple[str, ...]:
        """Where no relation joins items to items, they are alike if the same nodes link to them."""
        edges = {name: config.edges[name] for name in self._learnt(config)}
        linking = tuple(kind for kind in config.node_types if directions_between(edges, kind, target))
        return (source,) if source in linking else linking if source == target else ()


class SelfTuning(CollaborativeFilter):
    """Scores by a linear map of the user's history, and chooses its settings on the validation split."""

    # Each setting's values. The first stands unless another is better.
    CHOICES: ClassVar[Mapping[str, Sequence[Any]]] = {}
    TIMED_CHOICES: ClassVar[Mapping[str, Sequence[Any]]] = {
        "last": (None, 30, 8, 2),
        "half_life": (None, 0.3, 0.1),
    }

    @abstractmethod
    def fitter(self, log: "Interactions", seed: int) -> Callable[..., Arrays]:
        """A function from the settings, other than `last`, to the arrays. It may keep what settings share."""

    def fit_log(
        self, log: "Interactions", task: Task, dataset: "Dataset", others: OtherFits
    ) -> tuple[Arrays, dict[str, Any]]:
        earlier = others.gated_metrics.get("validation", {})
        found = earlier.get(self.title_of(task)) or self._choose(log, task, dataset)
        dataset.report(0.8, "fitting on all the edges")
        settings = dict(found["settings"])
        last = settings.pop("last", None)
        arrays = self.fitter(log, dataset.seed)(**settings)
        if task.by_history and self.is_personal:
            arrays["history"] = log.histories.matrix(settings["damped"], last=last)
        return arrays, found

    def _choose(self, log: "Interactions", task: Task, dataset: "Dataset") -> dict[str, Any]:
        from graphmill.models.recommenders.scorers import apply_arrays
        from graphmill.models.recommenders.validation import MIN_USERS, choose, hold_back

        choices = {
            **self.CHOICES,
            "damped": (True, False) if len(np.unique(log.histories.weights.data)) > 1 else (True,),
        }
        choices |= {name: each if log.is_timed else each[:1] for name, each in self.TIMED_CHOICES.items()}
        most = int(np.clip(_VALIDATION_CELLS / max(log.shape[1], 1), *_VALIDATION_USERS)) * task.by_history
        validation = hold_back(log, task.repeats, most, dataset.seed)
        if len(validation.users) < MIN_USERS:
            return {"users": len(validation.users), "settings": {name: each[0] for name, each in choices.items()}}
        fit, tried = self.fitter(validation.past, dataset.seed), []

        def quality(last: float | None = None, **settings: Any) -> float:
            tried.append(settings)
            dataset.report(0.8 * len(tried) / sum(map(len, choices.values())), "choosing the settings")
            arrays, history = fit(**settings), validation.histories.matrix(settings["damped"], last=last)
            return validation.ndcg(lambda users: apply_arrays(arrays, history[users], np.arange(log.shape[1])))

        settings, ndcg = choose(choices, quality)
        return {"users": len(validation.users), "settings": settings, "ndcg": round(ndcg, 4)}
