from graphmill.config.loader import load_config
from graphmill.export.sinks.sync import sync_sink
from sink_readers import published


def test_a_sink_follows_a_version_without_its_shadow_and_keeps_none_of_the_old_lists(project, shops, monkeypatch):
    def sync():
        return [sync_sink(load_config(project.config_file), name) for name in shops]

    def shadow_rows():
        postgres, redis = shops["Postgres"], shops["Redis"]
        [(rows,)] = postgres.ask(f"SELECT count(*) FROM {project.home.name}.trial_similar")
        return rows, len(redis.client.keys(f"{project.home.name}:{redis.version()}:trial:similar:*"))

    model = {"algorithm": "fastrp", "dim": 4, "topk": {"similar": {"k": 2}}}
    project.write("edges.csv", "1,2\n2,3\n3,1\n")
    project.run(date="2026-03-05", models={"main": model, "trial": model | {"shadow": True}})
    sync()
    assert shadow_rows() == (3, 3)

    monkeypatch.setattr("graphmill.export.shard.export_shadow", lambda *_: 1 / 0)
    project.run(date="2026-03-06")
    assert all("It has no trial.similar" in each for each in sync())
    assert shadow_rows() == (0, 0)
    for shop in shops.values():
        assert (shop.version(), shop.lists()) == ("2026-03-06.1", published(project))
