"""Rules for docker-compose.yaml that `docker-compose config` does not know."""

import base64
import re
from pathlib import Path

import pytest
import yaml
from scripts.fill_env import fill

from graphmill.config.loader import load_config

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docker-compose.yaml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]
TEMPLATE = (ROOT / ".env.example").read_text()
SECRET_NAME = re.compile(r"PASSWORD|SECRET|_KEY|_AUTH$")
REQUIRED = r"\$\{(\w+):\?[^}]+\}"


def variables(env_file: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+)=(.*)$", env_file))


def test_ports_are_published_only_on_loopback() -> None:
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports
    assert [port for port in ports if not str(port).startswith("127.0.0.1:")] == []
    assert [name for name, service in SERVICES.items() if "network_mode" in service] == []


def test_images_are_pinned_to_a_release() -> None:
    bases = re.findall(r"(?m)^FROM (\S+)", (ROOT / "Dockerfile").read_text())
    images = [service["image"] for service in SERVICES.values() if "build" not in service]
    assert bases
    assert [image for image in bases + images if not re.search(r":\d+\.\d+", image)] == []


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_has_a_health_check_unless_it_runs_once(name: str) -> None:
    assert ("test" in SERVICES[name].get("healthcheck", {})) == (SERVICES[name]["restart"] != "no")


def test_services_wait_until_what_they_need_is_ready() -> None:
    waits = [wait for service in SERVICES.values() for wait in service.get("depends_on", {}).values()]
    assert {wait["condition"] for wait in waits} == {"service_healthy", "service_completed_successfully"}


def test_every_secret_is_a_variable_without_a_default() -> None:
    settings = [item for service in SERVICES.values() for item in service.get("environment", {}).items()]
    named = [value for name, value in settings if SECRET_NAME.search(name)]
    in_urls = re.findall(r"://\w*:([^@\n]*)@", TEXT)
    assert named
    assert in_urls
    assert [value for value in named + in_urls if not re.fullmatch(REQUIRED, value)] == []


def test_the_env_template_leaves_exactly_the_secrets_empty() -> None:
    empty = {name for name, value in variables(TEMPLATE).items() if not value}
    assert empty == set(re.findall(REQUIRED, TEXT)) == set(filter(SECRET_NAME.search, variables(TEMPLATE)))


def test_each_env_file_gets_secrets_of_its_own() -> None:
    first, second = variables(fill(TEMPLATE)), variables(fill(TEMPLATE))
    secrets = [env[name] for env in (first, second) for name in env if SECRET_NAME.search(name)]
    assert len(set(secrets)) == len(secrets)
    assert min(map(len, secrets)) >= 32
    assert len(base64.urlsafe_b64decode(first["AIRFLOW_FERNET_KEY"])) == 32


def test_the_pools_exist_and_hand_each_worker_no_more_tasks_than_it_has_slots() -> None:
    pools = {name: int(slots) for name, slots in re.findall(r"pools set (\w+) (\d+)", SERVICES["setup"]["command"][-1])}
    for service in SERVICES.values():
        if "GRAPHMILL_CONFIGS" in (environment := service.get("environment", {})):
            assert {"default_pool", *environment["GRAPHMILL_POOLS"].split(",")} == pools.keys()
    workers = re.findall(r"celery worker --concurrency (\d+)(?: --queues (\w+))?", TEXT)
    slots = {queue or "default": int(count) for count, queue in workers}
    assert slots == {"default": pools["default_pool"] + pools["spark"], "gpu": pools["gpu"]}


def test_only_the_gpu_profile_needs_a_card() -> None:
    profiles = [each.get("profiles") for each in SERVICES.values() if "resources" in each.get("deploy", {})]
    assert profiles == [["gpu"]]


def test_the_compose_example_trains_the_same_models_on_the_cluster() -> None:
    local, compose = (load_config(ROOT / "examples/shop" / name) for name in ("shop.yaml", "compose/shop.yaml"))
    assert (compose.models, compose.window_days) == (local.models, local.window_days)
    assert compose.spark.master in SERVICES["spark-worker"]["command"].split()
