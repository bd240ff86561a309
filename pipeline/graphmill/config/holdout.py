"""What a run holds out, and on which relation each model and each list is judged."""

from graphmill.config.edges import Direction, Relation, directions, directions_between
from graphmill.config.evaluate import LINK_THRESHOLDS, Evaluate
from graphmill.config.model import ModelSettings
from graphmill.config.sessions import Sessions
from graphmill.config.target import Target
from graphmill.config.topk import TopK


class Holdout:
    """Nothing that the user has not named is held out unless a refit learns from it afterwards."""

    def __init__(
        self,
        settings: Evaluate,
        edges: dict[str, Relation],
        sessions: Sessions | None,
        models: list[ModelSettings],
    ) -> None:
        self._settings, self._edges, self._sessions, self._models = settings, edges, sessions, models
        self.named = settings.holdout if isinstance(settings.holdout, str) else None
        self._may_choose = settings.refit and settings.holdout is not False
        is_daily = any(each.is_daily for each in edges.values()) or bool(sessions and sessions.is_daily)
        self._chooses_edges = self._may_choose and (is_daily or bool(settings.holdout))

    @property
    def relations(self) -> list[str]:
        """Those whose newest edges are held out."""
        chosen = {name for model in self._models if self._chooses_edges for name in self.judged_on(model)}
        return sorted(chosen | {self.named} if self.named else chosen)

    @property
    def session_share(self) -> float:
        """The share of the sessions that is held out, unless they are chosen by their age or are in files."""
        if not self._sessions:
            return 0
        if self._sessions.has_test:
            return self._sessions.test_fraction or 0
        is_wanted = self._sessions.is_daily or self._settings.holdout is True
        return self._settings.fraction if self._may_choose and is_wanted else 0

    @property
    def has_sessions(self) -> bool:
        return bool(self.session_share or (self._sessions and self._sessions.has_test))

    @property
    def exists(self) -> bool:
        return bool(self.relations) or self.has_sessions

    def thresholds_of(self, model: ModelSettings) -> Evaluate:
        """Where test sessions are named and no relation is, the shared thresholds are meant for the session models."""
        own = model.evaluate.model_dump(exclude_unset=True)
        if self._sessions and self._sessions.has_test and not self.named and model.inputs().data == "edges":
            own = dict.fromkeys(LINK_THRESHOLDS) | own
        return self._settings.model_copy(update=own)

    def learnt_by(self, model: ModelSettings) -> dict[str, Relation]:
        if model.inputs().data != "edges":
            return {}
        names = model.learns_from(self._edges)
        return {name: each for name, each in self._edges.items() if each.learn and name in names}

    def judged_on(self, model: ModelSettings) -> list[str]:
        ways = [self.way_of_links(model), *(self.way_of_list(model, each) for each in model.topk.values())]
        return sorted({way.relation for way in ways if way})

    def way_of_list(self, model: ModelSettings, settings: TopK) -> Direction | None:
        """The edges that the list is meant to foresee. For similar items, they lead from users to the items."""
        edges = self.learnt_by(model)
        ways = directions_between(edges, settings.from_, settings.to)
        if ways and model.inputs().edge_types:  # only a list that predicts a whole relation can be judged on it
            whole = [way for way in ways if edges[way.relation].edge_type is None]
            named = (way for way in whole if settings.edge_type in (way.relation, None))
            return next(named, None) if settings.edge_type or settings.from_ != settings.to else None
        if not ways and settings.from_ == settings.to:
            every_way = (way for name, each in edges.items() for way in directions(name, each))
            ways = [way for way in every_way if way.dst_type == settings.to]

        target = model.named_target(edges) or Target()

        def preference(way: Direction) -> tuple[bool, ...]:
            relation = edges[way.relation]
            is_named = way.relation == target.relation, way.relation == self.named
            return *is_named, not way.backward, relation.is_daily, relation.is_timed

        return max(ways, key=preference, default=None)

    def target_on(self, model: ModelSettings, relation: str) -> Target:
        """What counts as a hit where the model is measured on this relation."""
        named = model.named_target(self.learnt_by(model))
        return named if named and named.relation == relation else Target(relation)

    def target_of_list(self, model: ModelSettings, settings: TopK) -> Target:
        """What the list aims at: the model's target, or else the held-out relation, or else all relations."""
        if not (way := self.way_of_list(model, settings)):
            return Target()
        target = self.target_on(model, way.relation)
        is_held_out = self._chooses_edges or way.relation == self.named
        return target if is_held_out or target == model.named_target(self.learnt_by(model)) else Target()

    def way_of_links(self, model: ModelSettings) -> Direction | None:
        """The edges on which the model's own scores are measured, if they are."""
        edges = self.learnt_by(model)
        if self.named in edges:
            name = (model.named_target(edges) or Target()).relation or self.named
            return directions(name, edges[name])[0]
        if not (edges and self._chooses_edges):
            return None
        thresholds = self.thresholds_of(model)
        is_asked_for = any(getattr(thresholds, key) is not None for key in LINK_THRESHOLDS)
        if way := next(filter(None, (self.way_of_list(model, each) for each in model.topk.values())), None):
            if model.inputs().edge_types:  # which is always measured, and both ways
                return directions(way.relation, edges[way.relation])[0]
            return way if is_asked_for else None
        if model.inputs().labels and not is_asked_for:
            return None
        target = model.named_target(edges) or Target()
        name = max(edges, key=lambda name: (name == target.relation, edges[name].is_daily, edges[name].is_timed))
        return directions(name, edges[name])[0]
