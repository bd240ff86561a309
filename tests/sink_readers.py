"""Real Postgres and Redis servers, read as a shop reads them, and made-up versions to load into them."""

import datetime as dt
import json

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import redis

from graphmill.config.loader import load_config
from graphmill.export.sinks.sync import sync_sink
from graphmill.store.location import Location
from graphmill.store.manifest import PublishedModel, VersionManifest
from graphmill.store.parts import parquet_bytes
from graphmill.store.records import write_file
from graphmill.store.versions import Versions


class Postgres:
    def __init__(self, url, name):
        self.url, self.name, self.client = url, name, psycopg.connect(url, autocommit=True)

    def ask(self, query, *values):
        return self.client.execute(query.replace("shop.", f"{self.name}."), values or None).fetchall()

    def version(self):
        return self.ask("SELECT version FROM shop.current")[0][0]

    def lists(self, name="similar"):
        return {str(id): found for id, found in self.ask(f"SELECT id, neighbors FROM shop.main_{name}")}

    def default(self, name):
        return self.ask(f"SELECT neighbors FROM shop.main_{name}_default")[0][0]

    def firsts(self, ids):
        return [first for (first,) in self.ask("SELECT neighbors[1] FROM shop.main_similar WHERE id = ANY(%s)", ids)]

    def is_loading(self):
        return bool(self.ask("SELECT FROM pg_stat_progress_copy WHERE tuples_processed > 0"))

    def leftovers(self):
        tables = self.ask("SELECT tablename FROM pg_tables WHERE schemaname = %s", self.name)
        return {name for (name,) in tables} - set(self.ask("SELECT tables FROM shop.current")[0][0])


class Redis:
    def __init__(self, url, name):
        self.url, self.name, self.client = url, name, redis.Redis.from_url(url, decode_responses=True)

    def version(self):
        return self.client.get(f"{self.name}:current")

    def lists(self, name="similar"):
        prefix = f"{self.name}:{self.version()}:main:{name}:"
        keys = self.client.keys(f"{prefix}*")
        return {
            key.removeprefix(prefix): json.loads(value) for key, value in zip(keys, self.client.mget(keys), strict=True)
        }

    def default(self, name):
        return json.loads(self.client.get(f"{self.name}:{self.version()}:main:{name}"))

    def firsts(self, ids):
        version = self.version()
        return [json.loads(self.client.get(f"{self.name}:{version}:main:similar:{id}"))[0] for id in ids]

    def is_loading(self):
        return bool(self.client.keys(f"{self.name}:2026-03-02.1:*"))

    def leftovers(self):
        """Also fails if a live key will expire."""
        keys = self.client.keys(f"{self.name}:2026*")
        pipeline = self.client.pipeline()
        [pipeline.ttl(key) for key in keys]
        lasting = {key for key, seconds in zip(keys, pipeline.execute(), strict=True) if seconds == -1}
        return lasting ^ {key for key in keys if key.startswith(f"{self.name}:{self.version()}:")}


def sync(project, shop):
    return sync_sink(load_config(project.config_file), type(shop).__name__)


def published(project, name="similar"):
    return {str(row["id"]): row["neighbors"] for row in pq.read_table(project.live / "main/topk" / name).to_pylist()}


def set_sink(project, shop, **settings):
    project.settings["sinks"][type(shop).__name__].update(settings)
    project.configure()


def versions_of(project):
    return Versions(Location(str(project.home)))


def publish(project, day, vectors=None, users=None, **lists):
    """Publish a version for that day of March. Each list is {ID: neighbours}, and the vectors' IDs count from 0."""
    versions, date = versions_of(project), dt.date(2026, 3, day)
    tables = {}
    for name, rows in lists.items():
        keys = {"id": list(rows)} | ({"user": users} if users else {})
        scores = [[1.0] * len(each) for each in rows.values()]
        tables[f"topk/{name}"] = pa.table(keys | {"neighbors": list(rows.values()), "scores": scores})
    if vectors is not None:
        column = pa.FixedSizeListArray.from_arrays(vectors.astype("float32").ravel(), vectors.shape[1])
        tables["embeddings/node"] = pa.table({"id": range(len(vectors)), "vector": column})
    folder = versions.folder(version := versions.reserve(date, str(date)))
    files = [
        write_file(folder, f"main/{path}/part-00000.parquet", parquet_bytes(each)) for path, each in tables.items()
    ]
    dim = 0 if vectors is None else vectors.shape[1]
    model = PublishedModel(algorithm="fastrp", dim=dim, table_shape="", statuses={}, metric="cosine")
    unused = {"parent": None, "run": "", "stages": [], "day_rows": {}, "volume_accepted": None}
    manifest = VersionManifest(version=version, date=date, models={"main": model}, files=files, **unused)
    versions.publish(version)
    (folder / "manifest.json").write(manifest.to_bytes())
    return version
