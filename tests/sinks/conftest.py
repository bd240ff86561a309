import uuid
from urllib.parse import urlsplit

import pytest
from benchmarks import servers
from benchmarks.serving import MODELS

from sink_readers import Postgres, Redis


@pytest.fixture(scope="session")
def urls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with servers.postgres(folder / "postgres.log") as database, servers.redis(folder / "redis.log") as cache:
        yield {Postgres: f"postgresql://{database}", Redis: f"redis://{cache}"}


@pytest.fixture
def shops(urls, project, monkeypatch):
    """Both servers, for a pipeline with a name of its own."""
    name = f"shop_{uuid.uuid4().hex[:8]}"
    project.home = project.home.with_name(name)
    shops = {kind.__name__: kind(url, name) for kind, url in urls.items()}
    sinks = {}
    for key, shop in shops.items():
        monkeypatch.setenv(f"{key}_PASSWORD", password := urlsplit(shop.url).password)
        sinks[key] = {"url": shop.url.replace(password, f"${{{key}_PASSWORD}}")}
    project.configure(name=name, models=MODELS, sinks=sinks)
    yield shops
    for shop in shops.values():
        shop.client.close()


@pytest.fixture(params=["Postgres", "Redis"])
def shop(shops, request):
    return shops[request.param]
