"""What a model's lists are meant to foresee, and so how much each event is worth."""

from typing import NamedTuple

from graphmill.config.edges import Relation
from graphmill.errors import suggest


class Target(NamedTuple):
    """One event of a relation, or all of a relation's events by their weights, or those of every relation."""

    relation: str | None = None
    event: str | None = None

    def worth_by_kind(self, name: str, relation: Relation) -> list[float]:
        """For each of the relation's events in the order of their names, or one value if it has none."""
        weights = sorted(relation.event_weights.items()) or [("", 1.0)]
        if self.relation not in (None, name):
            return [0.0] * len(weights)
        return [max(weight, 0) if self.event is None else float(event == self.event) for event, weight in weights]

    def title(self, edges: dict[str, Relation]) -> str | None:
        """For reports. None where all of the relation's rows are worth the same."""
        assert self.relation
        if self.event is not None:
            return f"the {self.event} events of {self.relation}"
        weights = {weight for weight in edges[self.relation].event_weights.values() if weight > 0}
        return f"the events of {self.relation}, each by its weight" if len(weights) > 1 else None


def targets_named(name: str, edges: dict[str, Relation]) -> list[Target]:
    """All that the name could mean. An event can also be written as `relation.event`."""
    found = [Target(name)] if name in edges else []
    for relation, settings in edges.items():
        found += [Target(relation, event) for event in settings.event_weights if name in (event, f"{relation}.{event}")]
    return found


def problem_with_target(name: str, edges: dict[str, Relation], learnt: dict[str, Relation]) -> str | None:
    """`learnt` has the relations that the model learns from."""
    if not (found := targets_named(name, learnt)):
        if unlearnt := targets_named(name, edges):
            return f'target is "{name}", but this model does not learn from the relation "{unlearnt[0].relation}".'
        events = (event for each in learnt.values() for event, weight in each.event_weights.items() if weight > 0)
        return f'target is "{name}", which is no relation or event. {suggest(name, dict.fromkeys([*learnt, *events]))}'
    if len(found) > 1:
        events = (f"{relation}.{event}" for relation, event in found if event is not None)
        rename = f', or rename the relation "{name}"' if name in learnt else ""
        return f'target is "{name}", which has {len(found)} meanings. Write {" or ".join(events)}{rename}.'
    [(relation, event)] = found
    if relation and event is not None and learnt[relation].event_weights[event] <= 0:
        return f'target is "{name}", and nothing is learnt from that event. Give it a weight above 0.'
    return None
