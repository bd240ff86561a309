"""Candidates from several recommenders, ranked by a small model that is learnt on the latest period."""

import logging
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import model_validator

from graphmill.config.base import Name, OneOrMore
from graphmill.config.model import Inputs, ModelSettings
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.schema import Config
from graphmill.errors import suggest
from graphmill.models.recommenders.base import Arrays, CollaborativeFilter, Problem
from graphmill.models.recommenders.estimates import LogSize, Needs
from graphmill.train.algorithm import OtherFits

if TYPE_CHECKING:
    from graphmill.dataset.log import Log
    from graphmill.dataset.view import Dataset
    from graphmill.models.recommenders.content.described import Described
    from graphmill.ranking.scorers import Scorer
    from graphmill.ranking.stored import StoredModel
    from graphmill.runtime.arrays import Array

_logger = logging.getLogger(__name__)

_RELATED_ITEMS = 100


class Blend(CollaborativeFilter):
    """Ranks what item-kNN, EASE, transitions, recent popularity and the user's own history propose."""

    members: Annotated[list[Name], OneOrMore] = []  #: Other models of the config, to use beside its own members.
    #: Learn from `sessions`. It is true by default with a session model in `members`, or with no `edges`.
    next_items: bool | None = None

    @model_validator(mode="after")
    def _lists_fall_back(self) -> Self:
        for name, each in self.topk.items():
            if each.fallback is None:
                self.topk[name] = each.model_copy(update={"fallback": "popular"})
        return self

    def among(self, models: Mapping[str, ModelSettings], has_edges: bool) -> Self:
        by_session = any(models[name].inputs().data == "sessions" for name in self.members if name in models)
        return self.model_copy(update={"next_items": by_session or not has_edges}) if self.next_items is None else self

    def inputs(self) -> Inputs:
        return Inputs("sessions" if self.next_items else "edges", members=tuple(dict.fromkeys(self.members)))

    def check(self, config: Config) -> Iterator[str]:
        others = {name: model for name, model in config.models.items() if not isinstance(model, Blend)}
        by_history = {pair for pair, problem in self.problems(config).items() if problem.users == pair[:1]}
        for name in self.members:
            if name not in others:
                what = "a blend itself" if name in config.models else "no model of the config"
                yield f'members has "{name}", which is {what}. {suggest(name, others)}'
            elif (data := others[name].inputs().data) != self.inputs().data:
                yield f'members has "{name}", which learns from {data}, and this blend does not. Remove it.'
            elif others[name].inputs().edge_types:
                yield f'members has "{name}", whose scores depend on an edge type. Remove it.'
            elif isinstance(member := others[name], CollaborativeFilter):
                for source, target in sorted(by_history - member.problems(config).keys()):
                    yield f'members has "{name}", which ranks no {target} for a {source}. Give it such a list.'
        has_vectors = any(others[name].vector_dim for name in self.members if name in others)
        for name, each in self.topk.items():
            if each.method == "faiss" and not (has_vectors and (each.from_, each.to) in by_history):
                yield f'list "{name}" has method: faiss, but no member with vectors proposes its entries. Remove it.'
        if not self.next_items:
            yield from super().check(config)
        elif self.relations:
            yield "relations is set, but a blend of next items learns from sessions. Remove it."
        elif self.target is not None:
            yield "target is set, but a blend of next items foresees the next click. Remove it."

    def needs(self, log: LogSize) -> Needs:
        from graphmill.models.recommenders.signals import SIGNALS

        stored = sum(signal.stored_bytes(log) for signal in SIGNALS)
        for_the_ranker = 30 * min(log.rows / 1e6, 1)
        return Needs(stored, for_the_ranker + 1.3e-5 * log.rows + 2e-4 * log.items, seconds_per_list=2.3e-4)

    def estimate(self, config: Config, size: InputSize, devices: Devices) -> Resources:
        from graphmill.models.recommenders.content.described import stored_bytes

        needs, kept = super().estimate(config, size, devices), 0
        types = set(map(config.feature_type, config.features))
        for problem in set(self.problems(config).values()):
            if types & {problem.items, *problem.users}:
                num_items = size.nodes[problem.items] * (problem.items in types)
                kept += stored_bytes(size.features, num_items, size.rows * bool(types & set(problem.users)))
        return needs._replace(memory=needs.memory + 3 * kept, disk=needs.disk + kept)

    def problems(self, config: Config) -> dict[tuple[str, str], Problem]:
        if not (self.next_items and config.sessions):
            return super().problems(config)
        items = config.sessions.item_type
        by_item = any(each.from_ == items for each in self.topk.values())
        return {(items, items): Problem(0, (), items, True, by_item)}

    def fit_log(
        self, log: "Log", problem: Problem, dataset: "Dataset", others: OtherFits
    ) -> tuple[Arrays, dict[str, Any]]:
        from graphmill.models.recommenders.content.related import with_content
        from graphmill.models.recommenders.signals import fit_signals
        from graphmill.models.recommenders.similar_items import DEFAULT_SHRINKAGE, related_items, support

        described = self._described(log, problem, dataset, others)
        arrays = described.arrays()
        for_items = {}
        if problem.by_item:
            earlier = self.gated_findings(problem, others)
            related, chosen = related_items(log, _RELATED_ITEMS, dataset.seed, earlier)
            if described.content:
                related, chosen = with_content(related, chosen, described.content, log, dataset.seed)
            arrays["related"], for_items["similar_items"] = related, chosen
        else:
            arrays["support"] = support(log, DEFAULT_SHRINKAGE)  # for the reader's `similar`
        if not problem.by_history:
            return arrays, for_items
        rankers, timed, found = self._rankers(log, problem, dataset, others, described)
        dataset.report(0.7, "fitting the members on everything")
        arrays |= rankers | fit_signals(log, dataset.seed, timed, described, found.get("left_out", ()))
        if not self.next_items:
            arrays |= {f"history_{name}": each for name, each in log.histories._asdict().items()}
        return arrays, found | for_items

    def _described(self, log: "Log", problem: Problem, dataset: "Dataset", others: OtherFits) -> "Described":
        from graphmill.models.recommenders.content.described import Described
        from graphmill.models.recommenders.scorers import problem_arrays

        items = dataset.feature_columns(problem.items)
        users = dataset.feature_columns(problem.users[0]) if problem.by_history and problem.users else []
        gated = problem_arrays(others.gated, problem.number) if others.gated else {}
        return Described.of(items, users, log, dataset.seed, gated)

    def inferred(self, problem: Problem, arrays: Arrays) -> Iterator[tuple[str, "Array"]]:
        if "content_items" in arrays:
            yield problem.items, arrays["content_items"]
        if "user_tokens" in arrays:
            yield problem.users[0], (arrays["user_tokens"] @ arrays["peer_items"].sum(1)).nonzero()[0]

    def _rankers(
        self, log: "Log", problem: Problem, dataset: "Dataset", others: OtherFits, described: "Described"
    ) -> tuple[Arrays, bool, dict[str, Any]]:
        """A refit keeps the rankers that passed the gate, unless the target's only rows were held out from them."""
        from graphmill.models.recommenders.blending import Examples, Rankers, learn_rankers
        from graphmill.models.recommenders.members import edge_validation, period_before, session_validation
        from graphmill.models.recommenders.newcomers import cosine_exponent
        from graphmill.models.recommenders.pruning import MIN_USERS_TO_PRUNE
        from graphmill.models.recommenders.scorers import problem_arrays
        from graphmill.models.recommenders.signals import Signals, fit_signals
        from graphmill.models.recommenders.signals.adopters import EarlyAdopters

        before = problem_arrays(others.gated, problem.number) if others.gated else {}
        if before and (not log.has_worth or "target_worth" in before):
            found = others.gated_metrics["validation"][self.title_of(problem)]
            kept = {"cosine_exponent": before["cosine_exponent"]} if described.content else {}
            return Rankers.of(before).arrays() | kept, EarlyAdopters.array in before, found
        members = others.members.values()
        if self.next_items:
            validation, scores = session_validation(dataset, log, members, described.items)
        else:
            validation, scores = edge_validation(
                log, problem.users[0], problem.items, problem.repeats, members, dataset.seed
            )
        dataset.report(0.1, "fitting the members without the latest period")
        earlier = None
        # Other models are trained without the latest period only, and would recall the one before it.
        if not (members or self.next_items) and (period := period_before(validation, dataset.seed)):
            earlier = Examples.of(Signals(fit_signals(period.past, dataset.seed, True, described), []), period)
        fitted = fit_signals(validation.past, dataset.seed, validation.past.is_timed, described)
        signals = Signals(fitted, list(others.members))
        prunes = not self.next_items and log.shape[0] >= MIN_USERS_TO_PRUNE
        dataset.report(0.4, "learning to rank their candidates")
        rankers, found = learn_rankers(signals, validation, scores, dataset.seed, earlier, prunes)
        if "reason" in found:
            _logger.warning(
                "The blend for %s is ranked by %s. %s", self.title_of(problem), found["ranked_by"], found["reason"]
            )
        for_new_items = {"cosine_exponent": cosine_exponent(validation)} if described.content else {}
        return rankers.arrays() | for_new_items, validation.past.is_timed, found

    def scorer(self, stored: "StoredModel") -> "Scorer":
        from graphmill.models.recommenders.blend_scorers import BlendScorer, NextItemScorer

        longest = max((each.k for each in self.topk.values()), default=0)
        return (NextItemScorer if self.next_items else BlendScorer)(stored, list(self.inputs().members), longest)
