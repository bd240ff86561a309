"""What every DAG must look like, once Airflow has parsed dags/."""

from typing import Any

import pytest

from airflow_dag.instance import Airflow

pytestmark = pytest.mark.slow

MODELS = {"deep": {"algorithm": "deepwalk"}, "edge": {"algorithm": "line"}}
VALID = ["plain", "hosts", "launched", "remote", "chained", "hadoop", "blended", "queued", "wide"]
BROKEN = {
    "broken_bad_cron_yaml": "not a cron expression",
    "broken_bad_key_yaml": "window_days",
    "broken_bad_text_yaml": "not valid YAML",
    "broken_bad_workdir_yaml": "workdir",
    "broken_twin_yaml": 'another config has the name "plain"',
}


@pytest.fixture(scope="module")
def parsed(tmp_path_factory: pytest.TempPathFactory) -> Any:
    airflow = Airflow(tmp_path_factory.mktemp("policy"))
    airflow.add_config("plain.yaml", models=MODELS)
    airflow.add_config("hosts.yaml", train={"hosts": 3, "queue": "gpu", "pool": "cards"})
    airflow.add_config("queued.yaml", models=MODELS, train={"queue": "gpu"})
    airflow.add_config("wide.yaml", models=MODELS, train={"hosts": 20})
    airflow.add_config("launched.yaml", train={"hosts": 3, "launch": "ssh gpu-{host}"})
    airflow.add_config("chained.yaml", models={"net": {"algorithm": "gin", "init_from": "deep"}, **MODELS})
    blend = {"mix": {"algorithm": "blend", "members": "deep"}, "deep": MODELS["deep"]}
    airflow.add_config("blended.yaml", models=blend, evaluate={}, train={"hosts": 2})
    airflow.add_config("remote.yml", workdir="s3://bucket/work", schedule=None, airflow={"retries": 5})
    airflow.add_config("hadoop.yaml", workdir="hdfs:///work")
    lists = {"main": {"algorithm": "popular", "topk": {"similar": {"k": 7}}}}
    delivery = {
        "sinks": {"a": {"url": "${NOT_SET_HERE}"}, "b": {"url": "redis://cache"}},
        "alerts": {"to": "${NOR_THIS}"},
    }
    airflow.add_config("served.yaml", models=lists, timezone="Asia/Shanghai", train={"queue": "gpu"}, **delivery)
    airflow.add_config("twin.yaml", name="plain")
    airflow.add_config("bad_cron.yaml", schedule="nightly")
    airflow.add_config("bad_key.yaml", window_day=3)
    airflow.add_config("bad_workdir.yaml", workdir="s3://[bucket/work")
    (airflow.configs / "bad_text.yaml").write_text("name: [")
    (airflow.configs / "ranker").mkdir()
    airflow.add_config("ranker/nested.yaml")
    airflow.add_config(".hidden.yaml")
    return airflow.probe("parse.py")


def by_task(parsed: Any, dag_id: str, key: str) -> dict[str, Any]:
    return {task_id: task[key] for task_id, task in parsed["dags"][dag_id]["tasks"].items() if task[key]}


def test_each_config_at_the_top_of_the_folder_is_a_dag(parsed: Any) -> None:
    assert parsed["errors"] == {}
    assert sorted(parsed["dags"]) == sorted(
        [*BROKEN, *(name + end for name in (*VALID, "served") for end in ("", ".monitor"))]
    )


def test_stages_follow_each_other_and_models_train_side_by_side(parsed: Any) -> None:
    assert by_task(parsed, "plain", "upstream") == {
        "plan": ["wait_for_input"],
        "validate": ["plan"],
        "graph": ["plan", "validate"],
        "walks": ["graph", "plan"],
        "train_deep": ["plan", "walks"],
        "train_edge": ["plan", "walks"],
        "evaluate_deep": ["plan", "train_deep"],
        "evaluate_edge": ["plan", "train_edge"],
        "plan_export": ["evaluate_deep", "evaluate_edge", "plan"],
        "export": ["plan", "plan_export"],
        "publish": ["export", "plan"],
    }


def test_a_network_waits_for_the_walk_model_that_it_starts_from(parsed: Any) -> None:
    assert by_task(parsed, "chained", "upstream")["train_net"] == ["plan", "train_deep", "walks"]


def test_a_blend_waits_for_its_members_and_a_refit_for_its_gate(parsed: Any) -> None:
    upstream = by_task(parsed, "blended", "upstream")
    assert upstream["inner_deep"] == ["plan", "walks"]
    assert upstream["train_mix"] == ["inner_deep", "plan", "train_deep", "walks"]
    assert upstream["refit_deep"][:2] == ["evaluate_deep", "plan"]
    assert upstream["plan_export"] == ["evaluate_deep", "evaluate_mix", "plan", "refit_deep", "refit_mix"]
    assert by_task(parsed, "blended", "mapped").keys() == {"inner_deep", "train_deep", "refit_deep", "export"}


def test_waiting_has_a_deadline_and_holds_no_worker(parsed: Any) -> None:
    assert by_task(parsed, "plain", "sensor") == {"wait_for_input": ["reschedule", 6 * 3600]}


def test_export_is_mapped_over_the_shards_of_the_frozen_plan(parsed: Any) -> None:
    assert by_task(parsed, "plain", "mapped") == {"export": {"shard": "plan_export"}}


def test_training_is_mapped_over_hosts_unless_graphmill_launches_them(parsed: Any) -> None:
    assert by_task(parsed, "hosts", "mapped")["train_main"] == {"host": [0, 1, 2]}
    assert "train_main" not in by_task(parsed, "launched", "mapped")


@pytest.mark.parametrize(("key", "chosen", "usual"), [("queue", "gpu", "default"), ("pool", "cards", "default_pool")])
def test_only_training_goes_to_the_chosen_queue_and_pool(parsed: Any, key: str, chosen: str, usual: str) -> None:
    places = by_task(parsed, "hosts", key)
    assert places.pop("train_main") == chosen
    assert set(places.values()) == set(by_task(parsed, "plain", key).values()) == {usual}


def test_a_recommender_is_fitted_where_spark_runs_and_not_on_the_training_queue(parsed: Any) -> None:
    queues = by_task(parsed, "served", "queue")
    assert queues["train_main"] == queues["graph"] == "default"


def test_tasks_wait_in_the_pools_that_exist_and_in_no_other(parsed: Any) -> None:
    tasks = parsed["pooled"]["tasks"]
    pools = {name: task["pool"] for name, task in tasks.items() if task["pool"] != "default_pool"}
    on_gpu = dict.fromkeys(("train_deep", "train_edge", "plan_export", "export"), "gpu")
    assert pools == on_gpu | dict.fromkeys(("validate", "graph", "walks"), "spark")
    assert tasks["train_edge"]["upstream"] == ["plan", "walks"]
    assert {task["pool"] for task in parsed["own pool"]["tasks"].values()} == {"ours", "cards"}
    assert set(by_task(parsed, "queued", "pool").values()) == {"default_pool"}


@pytest.mark.parametrize("dag_id", ["queued", "wide"])
def test_models_take_turns_on_a_queue_with_no_pool_and_on_several_hosts(parsed: Any, dag_id: str) -> None:
    assert by_task(parsed, dag_id, "upstream")["train_edge"] == ["plan", "train_deep", "walks"]


def test_the_hosts_of_one_pipeline_start_before_those_of_another(parsed: Any) -> None:
    one, other = by_task(parsed, "hosts", "priority"), by_task(parsed, "wide", "priority")
    assert one["plan"] < one["train_main"] != other["train_deep"]


def test_all_hosts_may_run_at_once_or_the_limit_is_named(parsed: Any) -> None:
    assert parsed["dags"]["wide"]["max_active_tasks"] >= 20
    of_dag, of_task = parsed["refusals"]
    assert "train.hosts is 3, but the DAG file sets max_active_tasks to 2" in of_dag
    assert "Raise max_active_tis_per_dag to 3" in of_task


@pytest.mark.parametrize("dag_id", VALID)
def test_any_failed_task_fails_the_run(parsed: Any, dag_id: str) -> None:
    assert parsed["dags"][dag_id]["leaves"] == ["publish"]
    assert set(by_task(parsed, dag_id, "trigger_rule").values()) == {"all_success"}


@pytest.mark.parametrize("dag_id", VALID)
def test_runs_neither_overlap_nor_catch_up(parsed: Any, dag_id: str) -> None:
    assert parsed["dags"][dag_id]["max_active_runs"] == 1
    assert parsed["dags"][dag_id]["catchup"] is False


@pytest.mark.parametrize(("dag_id", "cron", "retries"), [("plain", "0 2 * * *", 2), ("remote", None, 5)])
def test_the_config_sets_schedule_and_retries(parsed: Any, dag_id: str, cron: str | None, retries: int) -> None:
    assert parsed["dags"][dag_id]["cron"] == cron
    assert {task["retries"] for task in parsed["dags"][dag_id]["tasks"].values()} == {retries}


def test_every_task_has_a_time_limit(parsed: Any) -> None:
    assert {task["hours"] for dag_id in VALID for task in parsed["dags"][dag_id]["tasks"].values()} == {24}


def test_each_sink_is_a_task_after_publish(parsed: Any) -> None:
    upstream = by_task(parsed, "served", "upstream")
    assert (sorted(parsed["dags"]["served"]["leaves"]), upstream["sink_a"]) == (["sink_a", "sink_b"], ["publish"])


def test_the_schedule_is_in_the_configs_time_zone(parsed: Any) -> None:
    assert parsed["dags"]["served"]["timezone"] == "Asia/Shanghai"


def test_the_dags_docs_say_what_it_does(parsed: Any) -> None:
    page = parsed["dags"]["served"]["page"].replace("\\", "")
    words = (
        "(/graphmill/served/)",
        "input/{date}",
        "is popular",
        "the best 7",
        "rejected",
        "Sink b serves main.similar",
    )
    assert [each for each in words if each not in page] == []


def test_arguments_reach_each_kind_of_task_and_callbacks_keep_the_alert(parsed: Any) -> None:
    tasks = parsed["custom"]["tasks"]
    assert parsed["custom"]["tags"] == ["graphmill", "ours"]
    assert {(task["owner"], task["retries"]) for task in tasks.values()} == {("recs", 2)}
    on_spark = {"validate", "graph", "walks", "train_main"}  # the model is a recommender
    assert {name for name, task in tasks.items() if task["pool"] == "spark"} == on_spark
    assert {name for name, task in tasks.items() if task["executor_config"]} == {"plan_export", "export"}
    assert tasks["plan"]["queue"] == tasks["train_main"]["queue"] == "small"
    assert (tasks["plan"]["on_failure"], tasks["export"]["on_failure"]) == (["alert", "print"], ["alert", "repr"])


def test_only_publish_updates_the_asset(parsed: Any) -> None:
    asset = {"graphmill.remote": "s3://bucket/work/remote/current.json"}
    assert by_task(parsed, "remote", "outlets") == {"publish": asset}


def test_the_asset_on_the_default_hdfs_has_the_host_that_airflows_provider_demands(parsed: Any) -> None:
    asset = {"graphmill.hadoop": "hdfs://default/work/hadoop/current.json"}
    assert by_task(parsed, "hadoop", "outlets") == {"publish": asset}


@pytest.mark.parametrize(("dag_id", "reason"), BROKEN.items())
def test_a_broken_config_is_a_dag_that_shows_its_error(parsed: Any, dag_id: str, reason: str) -> None:
    assert "broken" in parsed["dags"][dag_id]["tags"]
    assert reason in parsed["dags"][dag_id]["page"]
    assert parsed["dags"][dag_id]["starts_paused"] is False


def test_parsing_imports_nothing_heavy(parsed: Any) -> None:
    heavy = {"great_expectations", "numba", "pandas", "pyarrow", "pyspark", "s3fs", "torch"}
    assert "graphmill.airflow.factory" in parsed["modules"]
    assert not heavy & set(parsed["modules"])
