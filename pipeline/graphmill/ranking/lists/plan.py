"""The stage before the export: what all export shards need for a model's lists."""

from graphmill.dataset.view import Dataset
from graphmill.ranking.lists.index import build_indexes
from graphmill.ranking.lists.maker import recent_popularity
from graphmill.store.outputs import ListPlan
from graphmill.store.parts import write_array
from graphmill.store.run import Run


def plan_lists(run: Run, name: str, attempt: str) -> ListPlan:
    model, root = run.config.models[name], run.list_plan(name).folder
    dataset, by_session = Dataset.of(run), model.inputs().data == "sessions"
    popularity = {
        list_name: write_array(root, f"{attempt}/{list_name}/popularity", recent_popularity(dataset, each, by_session))
        for list_name, each in model.topk.items()
        if each.fallback
    }
    return ListPlan(indexes=build_indexes(run, name, attempt), popularity=popularity)
