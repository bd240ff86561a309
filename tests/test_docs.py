"""The reference pages match the code, and links between the pages lead somewhere."""

import re
from pathlib import Path

from scripts.write_reference import algorithms, config_page, description, fields, pages, sections

from graphmill.config.files import FileOptions
from graphmill.config.schema import Config

ROOT = Path(__file__).parents[1]


def undescribed(classes):
    return sorted({f"{each.__name__}.{key}" for each in classes for key in fields(each) if not description(each, key)})


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose(page))
    }


def test_reference_pages_are_up_to_date():
    stale = [path.name for path, text in pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `make docs`, and commit the result."


def test_every_config_key_has_a_description():
    nested = [each for name, each in sections(Config).items() if name != "models"]
    assert not undescribed([Config, FileOptions, *nested]), "Write a `#:` comment above each of these fields."


def test_every_key_of_an_algorithm_has_a_description():
    classes = list(algorithms().values())
    nested = [each for model in classes for each in sections(model).values()]
    assert not undescribed([*classes, *nested]), "Write a `#:` comment above each of these fields."


def test_keys_that_hold_conditions_are_printed_with_their_own_keys():
    printed = re.findall(r"(?m)^- \*\*`(\w+)`", "\n".join(config_page()).partition("### `topk`")[2])
    assert {"boost", "by", "min", "max", "not"} <= set(printed)
    assert printed.count("where") == 3  # of a list, of a boost and of a file


def test_each_key_of_an_algorithm_is_printed_and_none_twice():
    models = "\n".join(config_page()).partition("## `models`")[2].partition("### `topk`")[0]
    printed = re.findall(r"(?m)^- \*\*`(\w+)`.*?\): (.*?)(?: (?:For|Not for) [^.]*\.)?$", models)
    keys = {(key, description(each, key)) for each in algorithms().values() for key in fields(each) if key != "topk"}
    assert sorted(printed) == sorted(keys)


def test_relative_links_and_anchors_exist():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken
