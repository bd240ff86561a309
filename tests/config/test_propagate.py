import pytest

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
