"""Which lists and vectors a sink is to serve, and whether a version has them."""

from dataclasses import dataclass
from typing import Literal

from graphmill.config.delivery import Sink
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.store.lists import all_lists, default_list_path
from graphmill.store.manifest import VersionManifest
from graphmill.store.records import StoredFile
from graphmill.store.run import home_of
from graphmill.store.sinks import SinkState

Kind = Literal["list", "default", "vectors"]


@dataclass(frozen=True)
class Table:
    kind: Kind
    model: str
    name: str  # of the list, or of the node type
    files: list[StoredFile]  # none, if the version does not have it

    @property
    def label(self) -> str:
        return f"{self.model}.{self.name}"


class Contents:
    def __init__(self, config: Config, sink: Sink, manifest: VersionManifest) -> None:
        def table(kind: Kind, label: str) -> Table:
            model, name = label.split(".")
            paths = {"list": f"{model}/topk/{name}/", "vectors": f"{model}/embeddings/{name}/"}
            prefix = paths.get(kind, default_list_path(model, name))
            return Table(kind, model, name, [file for file in manifest.files if file.path.startswith(prefix)])

        every_list = [*map(".".join, all_lists(manifest)), *config.lists]
        lists = dict.fromkeys(every_list if sink.lists is None else sink.lists)
        self.wanted = [table(kind, label) for label in lists for kind in ("list", "default")]
        self.wanted += [table("vectors", label) for label in dict.fromkeys(sink.vectors)]
        self.tables = [each for each in self.wanted if each.files]
        self.present = [each.label for each in self.tables if each.kind != "default"]
        self.missing = [each.label for each in self.wanted if not each.files and each.kind != "default"]


def require_servable(config: Config, manifest: VersionManifest, only: str | None = None) -> None:
    """Stop if the version lacks something that a sink is to serve, and loading it would leave readers with less.

    A list that was added to the config after the live version takes nothing away, and a shadow's readers must expect
    to go without. This connects to no server.
    """
    problems = [_problem(config, name, manifest) for name in ([only] if only else config.sinks)]
    if any(problems):
        raise InputError("\n".join(filter(None, problems)))


def _problem(config: Config, name: str, manifest: VersionManifest) -> str | None:
    sink = config.sinks[name]
    contents = Contents(config, sink, manifest)
    shadows = tuple(f"{key}." for key, model in config.models.items() if model.shadow)
    missing = [each for each in contents.missing if each not in sink.allow_missing and not each.startswith(shadows)]
    state = SinkState.find_intact(SinkState.file(home_of(config), name))
    served = state.contents if state and state.contents is not None else missing
    lost = {each for each in served if not each.startswith(shadows)}.difference(contents.present, sink.allow_missing)
    if not missing or (contents.present and not lost):
        return None
    its_lists = ", ".join(map(".".join, all_lists(manifest))) or "none"
    return (
        f"Version {manifest.version} has no {', '.join(missing)}, which sink {name} is to serve. "
        f"Its lists are: {its_lists}.\n"
        "If a list or a model was renamed, use that version's name in the config and in your readers. "
        f"To serve it without what it lacks, set sinks.{name}.allow_missing: "
        f"[{', '.join(sink.allow_missing + missing)}]"
    )
