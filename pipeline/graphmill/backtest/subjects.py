"""Which lists can be scored, and on which input."""

from typing import NamedTuple

from graphmill.config.edges import directions_between
from graphmill.config.schema import Config
from graphmill.config.sessions import SESSIONS, USER
from graphmill.config.target import Target
from graphmill.config.topk import TopK
from graphmill.errors import InputError, suggest


class Subject(NamedTuple):
    """A list, and the input whose later rows it should foretell."""

    model: str
    name: str
    settings: TopK
    relation: str  # or `SESSIONS`, for a next-item list
    backward: bool  # whether its owners are the relation's targets
    target: Target | None = None  # which of the relation's events count. Clicks have none
    is_named: bool = False  # whether the model's `target` names the relation or one of its events

    @property
    def key(self) -> str:
        return f"{self.model}.{self.name}"

    @property
    def types(self) -> tuple[str, str]:
        return self.settings.from_, self.settings.to


def candidates(config: Config, only: str | None) -> tuple[list[Subject], dict[str, str]]:
    """Each list with each input that it can be scored on, the likeliest first, and why the others have none."""
    if only and only not in config.lists:
        raise InputError(f'--list is "{only}", which the config lacks. {suggest(only, config.lists)}')
    found, reasons = [], {}
    for model, model_settings in config.models.items():
        for name, settings in model_settings.topk.items():
            key, src, dst = f"{model}.{name}", settings.from_, settings.to
            if only and key != only:
                continue
            if model_settings.lists_next_items(settings) and src == USER:
                found.append(Subject(model, name, settings, SESSIONS, backward=False))
            elif model_settings.lists_next_items(settings):
                reasons[key] = "it is for sessions that have ended, and a later log has other sessions."
            elif settings.edge_type is not None:
                way = config.holdout.way_of_list(model_settings, settings)
                if way and way.relation == settings.edge_type:
                    found.append(Subject(model, name, settings, way.relation, way.backward, Target(way.relation)))
                else:
                    reasons[key] = "it is for one value of a column of edge types, and a log is scored as a whole."
            elif ways := directions_between(config.edges, src, dst):
                named = model_settings.named_target(config.holdout.learnt_by(model_settings))
                for way in ways:
                    target = config.holdout.target_on(model_settings, way.relation)
                    found.append(Subject(model, name, settings, way.relation, way.backward, target, target == named))
            else:
                reasons[key] = f"no relation leads from {src} to {dst}, so a log does not show which entries are right."

    def preference(each: Subject) -> tuple[bool, ...]:
        return not each.is_named, each.relation != config.holdout.named, each.relation not in config.learnt_edges

    return sorted(found, key=preference), reasons


def on_relation(config: Config, found: list[Subject], relation: str) -> tuple[list[Subject], dict[str, str]]:
    """The candidates of one input, and the reasons for the lists that have none of them."""
    if not (chosen := [each for each in found if each.relation == relation]):
        others = dict.fromkeys(each.relation for each in found)
        raise InputError(f'No list can be scored on "{relation}". Choose with --relation from: {", ".join(others)}.')
    keys = {each.key for each in chosen}
    return chosen, {
        each.key: f"it is not for {config.title_of(relation)}. Use --relation {each.relation}."
        for each in reversed(found)
        if each.key not in keys
    }


def nothing_to_score(reasons: dict[str, str]) -> InputError:
    lines = [f"  {key}: {reason}" for key, reason in reasons.items()] or ["Add a list under a model's topk."]
    return InputError("\n".join(["No list can be scored.", *lines]))
