import datetime as dt

import pytest

from graphmill.config.dates import data_date
from graphmill.config.loader import load_config
from graphmill.config.metapath import parse_metapath
from graphmill.errors import InputError

SMALLEST = "name: blog\nedges:\n  link: {path: edges.tsv}\nmodels:\n  main: {algorithm: deepwalk}\n"
SHOP = """
name: shop
edges:
  click: {path: a, src_type: user, dst_type: item}
  buy: {path: b, src_type: user, dst_type: item, directed: true}
  brand: {path: c, src_type: item, dst_type: brand}
  follow: {path: d, src_type: user, dst_type: user, directed: true}
models:
  main: {algorithm: metapath2vec, metapaths: "%s"}
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "job.yaml")

    return write_and_load


def test_paths_start_at_the_file(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    config = load(SMALLEST.replace("edges.tsv", '[edges.tsv, "~/{date}/", "s3://bucket/x"]'))
    assert config.workdir == f"{tmp_path}/work"
    assert config.edges["link"].path == [f"{tmp_path}/edges.tsv", "/home/someone/{date}", "s3://bucket/x"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_type_it(load, encoding):
    text = (
        "name: 2026-03-05\nmax_id: 8_428_196\nschedule: ~\ntrain:\n"
        "edges:\n  no: {path: 010, src: on, dst: 2, directed: yes}\n"
        "models:\n  a: &base {algorithm: line, learning_rate: 1e-3, order: 1}\n  b: {<<: *base, order: both}\n"
    )
    config = load(text.replace("\n", "\r\n").encode(encoding))
    relation = config.edges["no"]
    assert (config.name, config.max_id, config.schedule) == ("2026-03-05", 8428196, None)
    assert (relation.path[0][-4:], relation.src, relation.dst, relation.directed) == ("/010", "on", 2, True)
    assert [(model.learning_rate, model.order) for model in config.models.values()] == [(0.001, 1), (0.001, "both")]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (SMALLEST + "max_ids: 5", 'max_ids: unknown key. Did you mean "max_id"?'),
        (SMALLEST + "train: {proceses: 2}", 'train.proceses: unknown key. Did you mean "processes"?'),
        (
            SMALLEST.replace("deepwalk", "deepwalk, walk_len: 5"),
            'main.walk_len: unknown key. Did you mean "walk_length"?',
        ),
        (SMALLEST.replace("edges.tsv", "x, wieght: 2"), 'edges.link.wieght: unknown key. Did you mean "weight"?'),
        (SMALLEST.replace("deepwalk", "deep_walk"), 'unknown algorithm "deep_walk". Did you mean "deepwalk"?'),
        (SMALLEST.replace("algorithm: deepwalk", "dim: 8"), "models.main: algorithm is required"),
        (SMALLEST.replace("deepwalk", ""), "models.main: algorithm is required"),
        (SMALLEST.replace("deepwalk", "deepwalk, dim: 0"), "models.main.dim: got 0, but it should be greater than or"),
        (SMALLEST.replace("deepwalk", "line, order: both, dim: 7"), "7 is odd"),
        (SMALLEST.replace("path: edges.tsv", "src: 0"), "edges.link: give either path or sql"),
        (SMALLEST.replace("edges.tsv", 'x, time: 2, time_format: "%Y-%m-%d %H:%m"'), "give each field once"),
        (SMALLEST.replace("blog", "../up"), 'name: "../up" will not do'),
        (SMALLEST.replace("main", "nodes"), '"nodes" is a folder of every version'),
        (SMALLEST + "max_id: {node: -1}", "max_id.node: got -1"),
        (SMALLEST + "max_id: {nod: 5}", 'no relation has the type "nod". Did you mean "node"?'),
        (SMALLEST + "max_id: 5\nid_type: string", "but id_type says string"),
        (SMALLEST + "train: {gpus: [0, 1], processes: 3}", "processes is 3, but gpus names 2 cards"),
        (SMALLEST + "train: {hosts: 3, launch: [ssh a, ssh b]}", "launch has 2 commands for 3 hosts"),
        (SMALLEST + "propagate: [{file: a.yaml}]", "propagate.0: give either file with set, or template alone"),
        (SMALLEST + "propagate: [{template: x/main.yaml.j2}]", "published as configs/main.yaml"),
        (SMALLEST + "schedule: nightly", "is not a cron expression"),
        (SMALLEST + "name: again", 'line 6: the key "name" is already set on line 1'),
        (SMALLEST + "\tseed: 1", "line 6, column 1: not valid YAML"),
        (SMALLEST + "seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        (SMALLEST.encode() + b"# caf\xe9\n", "is not UTF-8 text"),
        (f"```yaml\n{SMALLEST}```", "Remove the Markdown fence on line 1"),
        (SMALLEST.replace("name: ", "name:\xa0"), "Line 1 has a no-break"),
        ("", "a config is a mapping"),
        ("a: " + "[" * 5000, "at most 32 levels"),
        ("a: &a [*a]", "at most 100,000 values"),
        (
            "k0: &k0 [x]\n" + "".join(f"k{n}: &k{n} [{f'*k{n - 1},' * 9}]\n" for n in range(1, 20)),
            "at most 100,000 values",
        ),
        (
            SMALLEST + "k0: &k0 x\n" + "".join(f"k{n}: &k{n} {'[' * 30}*k{n - 1}{']' * 30}\n" for n in range(1, 60)),
            "at most 32 levels deep, through aliases too",
        ),
        (f"a: &a {'x' * 500_000}\nb: [{'*a,' * 50_000}]", "at most 4,194,304 characters"),
        (SMALLEST + "workdir: " + "${HOME}" * 1001, "at most 1,000 variables"),
        (SMALLEST + "".join(f"k{n}: 1\n" for n in range(100)), "and 70 more."),
        (SMALLEST + f"train: {{launch: {'x' * 32_001}}}", "at most 32000 characters"),
        ("#" * (2 << 20), "at most 1,048,576 bytes"),
        (SHOP % "user -> item", "buy and click each join user to item"),
        (SHOP % "item -buy-> user", 'Write "item <-buy- user"'),
        (SHOP % "user -clik-> item", 'Did you mean "click"?'),
        (SHOP % "user -> brand", "no relation joins user to brand"),
        (SHOP % "user -> itme", 'Did you mean "item"?'),
        (SHOP % "user", "has no step"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named_with_its_fix(load, text, says):
    with pytest.raises(InputError, match=r"job\.yaml") as caught:
        load(text)
    assert says in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        *(
            SMALLEST + line.replace("N", str(10**9))
            for line in (
                "window_days: N",
                "train: {processes: N}",
                "train: {hosts: N}",
                "retention: {unfinished_days: N}",
            )
        ),
        *(
            SMALLEST.replace("deepwalk", f"deepwalk, {key}: {10**9}")
            for key in ("epochs", "walks_per_node", "carry_days")
        ),
        *(SMALLEST.replace("deepwalk", f"gatne, {key}: {10**9}") for key in ("epochs", "negatives", "edge_dim")),
        *(
            SMALLEST.replace("deepwalk", f"gin, {key}: {10**30}")
            for key in ("batch_size", "learning_rate", "temperature", "weight_decay")
        ),
        *(
            SMALLEST + f"{section}: {{{key}: {10**30}}}"
            for section, keys in {
                "train": ("memory_gb", "timeout_seconds", "join_seconds"),
                "wait": ("hours", "poll_seconds"),
                "graph": ("min_degree", "max_degree"),
                "evaluate": ("k",),
                "airflow": ("retries",),
                "spark": ("walk_memory_gb",),
                "sessions": ("gap_minutes", "test_days", "min_length", "min_item_count"),
            }.items()
            for key in keys
        ),
    ],
    ids=lambda text: text[-55:],
)
def test_a_huge_number_is_refused_with_its_limit(load, text):
    with pytest.raises(InputError, match=r"got 10+, but it should be less than or equal to \d+"):
        load(text)


def test_spark_settings_keep_their_values(load):
    conf = load(SMALLEST + "spark: {conf: {a: 1, b: 0, c: true, d: 4g}}").spark.conf
    assert [str(value) for value in conf.values()] == ["1", "0", "True", "4g"]


@pytest.mark.parametrize(("where", "daily"), [("day=:date", True), ("ts::date > day", False), ("a = :dated", False)])
def test_a_query_is_daily_if_it_has_the_date_parameter(load, where, daily):
    config = load(SMALLEST.replace("path: edges.tsv", f'sql: "SELECT * FROM t WHERE {where}"'))
    assert config.edges["link"].is_daily == daily


def test_metapaths_resolve_to_directions(load):
    text = "user -buy-> item->brand -> item -> user <-follow- user -> user -click-> item <-buy- user"
    steps = parse_metapath(text, load(SHOP % text).edges)
    assert [f"{'<' * step.backward}{step.relation}" for step in steps] == [
        "buy", "brand", "<brand", "<click", "<follow", "follow", "click", "<buy"
    ]  # fmt: skip


def test_the_data_date_is_the_given_one_or_yesterday_in_utc():
    assert data_date("2026-03-05", "UTC") == dt.date(2026, 3, 5)
    assert data_date(None, "UTC", dt.datetime.fromisoformat("2026-03-06T01:00+08:00")) == dt.date(2026, 3, 4)
    for bad in ("20260305", "05/03/2026", "0026-03-05"):
        with pytest.raises(InputError, match="YYYY-MM-DD"):
            data_date(bad, "UTC")
    with pytest.raises(InputError, match="no such day"):
        data_date("2026-02-30", "UTC")
