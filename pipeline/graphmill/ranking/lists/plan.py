"""The index stage: what all export shards need for a model's lists."""

from graphmill.ranking.lists.index import build_indexes
from graphmill.ranking.lists.maker import recent_popularity
from graphmill.store.outputs import Indexed
from graphmill.store.parts import write_array
from graphmill.store.run import Run


def plan_lists(run: Run, name: str, attempt: str) -> Indexed:
    model, root = run.config.models[name], run.index(name).folder
    by_session = model.inputs().data == "sessions"
    popularity = {
        list_name: write_array(root, f"{attempt}/{list_name}/popularity", recent_popularity(run, each, by_session))
        for list_name, each in model.topk.items()
        if each.fallback
    }
    return Indexed(indexes=build_indexes(run, name, attempt), popularity=popularity)
