"""The stage before the export: what all export shards need for a model's lists."""

from functools import partial

import numpy as np

from graphmill.config.topk import FEW_USERS
from graphmill.dataset.view import Dataset
from graphmill.ranking.lists.index import build_indexes, build_member_indexes
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.new_items import NewItemSlots, count_users
from graphmill.ranking.lists.rules import read_rules
from graphmill.ranking.lists.samples import sample_queries
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.store.outputs import ListPlan
from graphmill.store.parts import write_array
from graphmill.store.run import Run

_OWNERS = 5000  # on whom the exposure of new items is evened out


def plan_lists(run: Run, name: str, attempt: str) -> ListPlan:
    model, root = run.config.models[name], run.list_plan(name).folder
    new_items = {
        list_name: write_array(root, f"{attempt}/{list_name}/new_items", _factors_of_new_items(run, name, list_name))
        for list_name, each in model.topk.items()
        if each.new_items
    }
    indexes, of_members = build_indexes(run, name, attempt), build_member_indexes(run, name, attempt)
    return ListPlan(indexes=indexes, member_indexes=of_members, new_items=new_items)


def _factors_of_new_items(run: Run, name: str, list_name: str) -> Array:
    algorithm = run.config.models[name]
    settings = algorithm.topk[list_name]
    model, rules = TrainedModel(run, name, settings.metric), read_rules(run, settings)
    users = count_users(Dataset.of(run), algorithm, settings)
    is_new = (users < FEW_USERS) & rules.allows(np.arange(len(users)))
    factors: Array = (is_new / (1 + users) ** 2).astype(np.float32)  # an item that has begun to sell needs less help
    if not (factors.any() and (sample := sample_queries(model, list_name, _OWNERS))):
        return factors
    maker = ListMaker(settings, rules, Source(model.scorer, partial(model.listable, settings.to)))
    return NewItemSlots(maker, factors).balanced_factors(sample)
