"""What the recommenders share that learn from who took what, with no epochs and no vectors."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np

from graphmill.config.base import OneOrMore, Word
from graphmill.config.edges import Relation, directions_between
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.schema import Config
from graphmill.config.sessions import SESSION
from graphmill.config.target import Target, problem_with_target, targets_named
from graphmill.config.topk import TopK
from graphmill.errors import InputError, suggest
from graphmill.models.recommenders.estimates import LogSize, Needs, resources_of
from graphmill.train.algorithm import Fitted, LocalAlgorithm, OtherFits

if TYPE_CHECKING:
    from graphmill.dataset.log import Log
    from graphmill.dataset.view import Dataset
    from graphmill.ranking.scorers import Scorer
    from graphmill.ranking.stored import StoredModel
    from graphmill.runtime.arrays import Array
    from graphmill.spark.workers import Workers

Arrays = dict[str, Any]

_VALIDATION_CELLS, _VALIDATION_USERS = 1e8, (1000, 10_000)


class Problem(NamedTuple):
    """Which users and items to learn about. Lists that would learn from the same events share a problem."""

    number: int
    users: tuple[str, ...]  # node types. With none, the users are sessions
    items: str
    by_history: bool = False  # whether a list ranks items for a user
    by_item: bool = False  # whether one ranks them for another item
    repeats: bool = True  # whether some list for users may hold the user's own items


class CollaborativeFilter(LocalAlgorithm):
    engine = "workers"

    #: The relations to learn from. By default, all that join the two types.
    relations: Annotated[list[Word], OneOrMore] = []
    #: The event or relation that the lists should foresee. By default it is the held-out relation, with each event
    #: counting by its weight.
    target: str | None = None

    @abstractmethod
    def fit_log(
        self, log: "Log", problem: Problem, dataset: "Dataset", others: OtherFits
    ) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays, and what validation found."""

    @abstractmethod
    def needs(self, log: LogSize) -> Needs: ...

    def inferred(self, problem: Problem, arrays: Arrays) -> Iterator[tuple[str, "Array"]]:
        """The types and numbers of the nodes that the arrays of `fit_log` can score without any event."""
        return iter(())

    def check(self, config: Config) -> Iterator[str]:
        for name in self.relations:
            if name not in config.edges:
                yield f'relations has "{name}", which is no relation. {suggest(name, config.edges)}'
            elif not config.edges[name].learn:
                yield f'relations has "{name}", which has learn: false. Remove one of the two.'
        for name, each in self.topk.items():
            if not self._users_of(config, each.from_, each.to):
                yield f'list "{name}" needs a relation that joins {each.from_} to {each.to}. Add one.'
        if self.target is not None:
            yield from self._check_target(config, self.target)

    def _check_target(self, config: Config, name: str) -> Iterator[str]:
        learnt, aims = self._learnt(config), [config.holdout.target_of_list(self, each) for each in self.topk.values()]
        if problem := problem_with_target(name, config.edges, learnt):
            yield problem
        elif aims and self.named_target(learnt) not in aims:
            yield f'target is "{name}", whose relation joins the types of no list. Name another, or remove it.'

    def named_target(self, edges: dict[str, Relation]) -> Target | None:
        return None if self.target is None else next(iter(targets_named(self.target, edges)), None)

    def target_of(self, problem: Problem, config: Config) -> Target | None:
        """Only lists for users have one."""
        if not (problem.by_history and problem.users):
            return None
        return config.holdout.target_of_list(self, TopK.model_validate({"from": problem.users[0], "to": problem.items}))

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        rows = size.clicks.total if self.inputs().data == "sessions" else max(size.rows, size.num_edges)
        logs = [
            LogSize(sum(size.nodes[kind] for kind in problem.users), size.nodes[problem.items], rows)
            for problem in set(self.problems(config).values())
        ]
        num_lists = sum(size.nodes.get(each.from_, 0) for each in self.topk.values())
        return resources_of(config, size, [(log, self.needs(log)) for log in logs], num_lists)

    def learnt_for(self, config: Config) -> list[Any]:
        return [[*types, *problem, self.target_of(problem, config)] for types, problem in self.problems(config).items()]

    def fit(self, dataset: "Dataset") -> Fitted:
        from graphmill.spark.workers import Workers

        return self.fit_with(dataset, OtherFits(), Workers())

    def fit_with(self, dataset: "Dataset", others: OtherFits, workers: "Workers") -> Fitted:
        problems = self.problems(dataset.config)
        known = {kind: np.zeros(count, bool) for kind, count in dataset.counts.items()}
        inferred = {kind: np.zeros(count, bool) for kind, count in dataset.counts.items()}
        arrays: Arrays = {}
        findings = {}
        for problem in dict.fromkeys(problems.values()):
            log = self.read_log(problem, dataset, workers)
            own, findings[self.title_of(problem)] = self.fit_log(log, problem, dataset, others)
            arrays |= {f"{problem.number}-{name}": array for name, array in own.items()}
            for kind, nodes in self.inferred(problem, own):
                inferred[kind][nodes] = True
            known[problem.items] |= log.degrees > 0
            active = log.active_users()
            for kind in problem.users:
                of_kind, active = np.split(active, [dataset.counts[kind]])
                known[kind] |= of_kind
        for (source, target), problem in problems.items():
            arrays.setdefault(f"task-{target}-{target}", np.array([problem.number, 0]))  # for the reader's `similar`
            arrays[f"task-{source}-{target}"] = np.array([problem.number, problem.users == (source,)])
        return Fitted(arrays, known=known, metrics={"validation": findings}, inferred=inferred)

    def read_log(self, problem: Problem, dataset: "Dataset", workers: "Workers") -> "Log":
        from graphmill.dataset.sources import LogSpec

        target = self.target_of(problem, dataset.config)
        if target and target == self.named_target(self._learnt(dataset.config)):
            self._require_rows(target, dataset)
        return LogSpec(problem.users, problem.items, tuple(self.relations), target).read(dataset, workers)

    def _require_rows(self, target: Target, dataset: "Dataset") -> None:
        """The rows of all views count, since a period of an ordinary log may have none of a rare target."""
        assert target.relation
        relation, counts = dataset.config.edges[target.relation], dataset.count_events(target.relation)
        if counts @ target.worth_by_kind(target.relation, relation) > 0:
            return
        found = [
            f"{count:,} {event}" for event, count in zip(sorted(relation.event_weights), counts, strict=False) if count
        ]
        others = f", only {' and '.join(found)} rows" if found else ""
        raise InputError(
            f'target is "{self.target}", but the relation "{target.relation}" has no such row to learn from{others}.\n'
            "Lists cannot aim at what never happens. Restore the rows if they are missing from the input, or correct "
            "the relation's event_weights or where. If they are only rare, raise window_days or remove target."
        )

    def scorer(self, stored: "StoredModel") -> "Scorer":
        from graphmill.models.recommenders.scorers import LinearScorer

        return LinearScorer(stored)

    def problems(self, config: Config) -> dict[tuple[str, str], Problem]:
        """By the two types of each list and of the holdout. With neither, by those of each relation."""
        ends = {pair: (users, pair[1]) for pair in self._type_pairs(config) if (users := self._users_of(config, *pair))}
        problems: dict[tuple[str, str], Problem] = {}
        for number, (users, items) in enumerate(sorted(set(ends.values()))):
            sources = [source for source, target in ends if ends[source, target] == (users, items)]
            by_history = [(source,) == users for source in sources]
            lists = [each for each in self.topk.values() if ((each.from_,), each.to) == (users, items)]
            ways = directions_between(self._learnt(config), users[0], items)
            repeats = any(way.relation not in each.exclude for each in lists for way in ways)
            problem = Problem(number, users, items, any(by_history), not all(by_history), repeats)
            problems |= {(source, items): problem for source in sources}
        return problems

    def _type_pairs(self, config: Config) -> list[tuple[str, str]]:
        pairs = {(each.from_, each.to) for each in self.topk.values()}
        if way := config.holdout.way_of_links(self):
            pairs.add((way.src_type, way.dst_type))
        if not (self.topk or config.holdout.named in self._learnt(config)):
            pairs |= {(each.src_type, each.dst_type) for each in self._learnt(config).values()}
        return sorted(pairs)

    def learns_from(self, edges: dict[str, Relation]) -> Collection[str]:
        return self.relations or edges.keys()

    @staticmethod
    def title_of(problem: Problem) -> str:
        return f"{' and '.join(problem.users) or SESSION} to {problem.items}"

    def gated_findings(self, problem: Problem, others: OtherFits) -> dict[str, Any]:
        """In a refit, what validation found for the fit that passed the gate. Otherwise nothing."""
        return dict(others.gated_metrics.get("validation", {}).get(self.title_of(problem), {}))

    def _learnt(self, config: Config) -> dict[str, Relation]:
        return {
            name: each for name, each in config.learnt_edges.items() if not self.relations or name in self.relations
        }

    def _users_of(self, config: Config, source: str, target: str) -> tuple[str, ...]:
        """Where no relation joins items to items, they are alike if the same nodes link to them."""
        linking = tuple(kind for kind in config.node_types if directions_between(self._learnt(config), kind, target))
        if source in linking:
            return (source,)
        return linking if source == target else ()


class SelfTuning(CollaborativeFilter):
    """Scores by a linear map of the user's history, and chooses its settings on the validation split."""

    # Each setting's values. The first stands unless another is better.
    CHOICES: ClassVar[Mapping[str, Sequence[Any]]] = {}
    TIMED_CHOICES: ClassVar[Mapping[str, Sequence[Any]]] = {
        "last": (None, 30, 8, 2),
        "half_life": (None, 0.3, 0.1),
    }

    @abstractmethod
    def fitter(self, log: "Log", seed: int) -> Callable[..., Arrays]:
        """A function from the settings, other than `last`, to the arrays. It may keep what settings share."""

    def fit_log(
        self, log: "Log", problem: Problem, dataset: "Dataset", others: OtherFits
    ) -> tuple[Arrays, dict[str, Any]]:
        from graphmill.models.recommenders.similar_items import DEFAULT_SHRINKAGE, support

        found = self.gated_findings(problem, others) or self._choose(log, problem, dataset)
        dataset.report(0.8, "fitting on all the edges")
        settings = dict(found["settings"])
        last = settings.pop("last", None)
        arrays = self.fitter(log, dataset.seed)(**settings)
        if problem.by_history and self.is_personal:
            arrays["history"] = log.stack(lambda shard: shard.histories.matrix(settings["damped"], last=last))
            arrays["items_to_halve"] = np.array([last or np.inf])  # for a request's items
        if self.is_personal:
            shrinkage = found["similar_items"]["shrinkage"] if "similar_items" in found else DEFAULT_SHRINKAGE
            arrays["support"] = support(log, shrinkage)
        return arrays, found

    def _choose(self, log: "Log", problem: Problem, dataset: "Dataset") -> dict[str, Any]:
        from graphmill.models.recommenders.similar_items import choose_shrinkage

        fitter = cache(lambda: self.fitter(log.past, dataset.seed))
        found = self._choose_settings(log, problem, dataset, fitter)
        if problem.by_item and self.is_personal:
            settings = {name: value for name, value in found["settings"].items() if name != "last"}
            found["similar_items"] = choose_shrinkage(log, lambda *_: fitter()(**settings), dataset.seed)
        return found

    def _choose_settings(
        self, log: "Log", problem: Problem, dataset: "Dataset", fitter: Callable[[], Callable[..., Arrays]]
    ) -> dict[str, Any]:
        """`fitter` gives the function that fits on the events before the latest period."""
        from graphmill.models.recommenders.scorers import apply_arrays
        from graphmill.models.recommenders.validation import MIN_USERS, choose, hold_back

        choices = {
            **self.CHOICES,
            "damped": (True, False) if len(np.unique(log.sample.histories.weights.data)) > 1 else (True,),
        }
        choices |= {name: each if log.is_timed else each[:1] for name, each in self.TIMED_CHOICES.items()}
        most = int(np.clip(_VALIDATION_CELLS / max(log.shape[1], 1), *_VALIDATION_USERS)) * problem.by_history
        validation = hold_back(log, problem.repeats, most, dataset.seed)
        if len(validation.users) < MIN_USERS:
            return {"users": len(validation.users), "settings": {name: each[0] for name, each in choices.items()}}
        fit, tried = fitter(), []

        def quality(last: float | None = None, **settings: Any) -> float:
            tried.append(settings)
            dataset.report(0.8 * len(tried) / sum(map(len, choices.values())), "choosing the settings")
            arrays, history = fit(**settings), validation.histories.matrix(settings["damped"], last=last)
            return validation.ndcg(lambda users: apply_arrays(arrays, history[users], np.arange(log.shape[1])))

        settings, ndcg = choose(choices, quality)
        return {"users": len(validation.users), "settings": settings, "ndcg": round(ndcg, 4)}
