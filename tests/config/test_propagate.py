import pytest
import yaml
from ruamel.yaml import YAML

from graphmill.config.propagate import propagate
from graphmill.config.schema import Propagation
from graphmill.errors import InputError

STATS = {"num_nodes": 7, "nodes": {"items": {"count": 4, "max_id": 40}, "user": {"count": 3, "max_id": None}}}
RANKER = """\
---
# The ranker
hyper:
    rows: 1  # by hand
    name: "ranker"
    rate: 1e-3
    sizes: [1, 2]
    layers:
    - width: 5
    - width: 6
runner.flag: x
"""


def patch(source, changes):
    return propagate(Propagation(file="ranker.yaml", set=changes), source, STATS)


def render(source):
    return propagate(Propagation(template="t.j2"), source, STATS)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_patch_changes_the_values_and_nothing_else(newline):
    changes = {
        "hyper.rows": "{{ num_nodes + 1 }}",
        "hyper.sizes.1": "{{ nodes.items.count }}",
        "hyper.layers.0.width": 9,
        "runner.flag": "--max_id={{ nodes.items.max_id }}",
    }
    expected = RANKER
    for old, new in (("rows: 1", "rows: 8"), ("[1, 2]", "[1, 4]"), ("width: 5", "width: 9"), (": x", ": --max_id=40")):
        expected = expected.replace(old, new)
    assert patch(RANKER.replace("\n", newline), changes) == expected.replace("\n", newline)


TEXTS = ["12:30", "no", "On", "010", "0o7", "1e3", "1_000", "2026-03-05", "~", "", "=", "<<", "it's", "two\nlines"]


@pytest.mark.parametrize("value", [*TEXTS, TEXTS, {"off": {"at": "12:30"}}, 1e-5, [1e20, 0.5], True, None], ids=repr)
@pytest.mark.parametrize("old", ["x", "'x'", "1.50"])
def test_yaml_1_1_and_1_2_read_back_what_was_set(value, old):
    patched = patch(f"a: {old}\nkept: no\n", {"a": value})
    assert yaml.safe_load(patched) == {"a": value, "kept": False}
    assert YAML(typ="safe", pure=True).load(patched)["a"] == value


def test_rendered_text_stays_text():
    patched = patch("a: x\nb: x\nc: x\n", {"a": "{{ num_nodes }}:30", "b": "[{{ num_nodes }}, no]", "c": "n"})
    assert yaml.safe_load(patched) == {"a": "7:30", "b": [7, "no"], "c": "n"}
    assert 'c: "n"' in patched


@pytest.mark.parametrize(("source", "says"), [("a: 1\npassword: c4n: x", "at line 2"), ("a:\n" + "- " * 600, "nested")])
def test_a_file_that_cannot_be_patched_is_not_quoted(source, says):
    with pytest.raises(InputError, match=says) as caught:
        patch(source, {"a": 2})
    assert "c4n" not in str(caught.value)


def test_a_key_that_the_file_lacks_is_an_error():
    with pytest.raises(InputError, match=r'has no key "row" \(in hyper.row\). Did you mean "rows"'):
        patch(RANKER, {"hyper.row": 1})


def test_a_template_may_loop_and_may_be_a_shell_script():
    source = 'echo ${#args[@]} "$x"{% for name in nodes %} {{ name }}={{ nodes[name].count }}{% endfor %}\n'
    assert render(source) == 'echo ${#args[@]} "$x" items=4 user=3\n'


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("{{ nodes.user.max_id }}", "max_id is null"),
        ("{{ nodes['user']['max_id'] + 1 }}", "max_id is null"),
        ("{{ nodes.usr.count }}", 'Did you mean "user"'),
        ("{{ num_node }}", "The variables are: num_nodes, nodes"),
        ("{{ num_nodes / 0 }}", "division by zero"),
        ("{{ num_nodes", "unexpected end"),
        ("{{ nodes.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_bad_template_is_an_error(source, says):
    with pytest.raises(InputError, match=says):
        render(source)
