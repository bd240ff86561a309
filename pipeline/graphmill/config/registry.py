"""The algorithms by name: graphmill's own, and those that other packages register. Each is imported on use."""

import ast
import hashlib
import sys
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, SerializeAsAny, ValidationInfo

from graphmill.config.model import ModelSettings
from graphmill.config.secrets import shown_key
from graphmill.errors import suggest

ENTRY_POINT_GROUP = "graphmill.algorithms"

_BUILT_IN = {
    "deepwalk": "graphmill.models.skipgram.deepwalk:DeepWalk",
    "node2vec": "graphmill.models.skipgram.node2vec:Node2Vec",
    "metapath2vec": "graphmill.models.skipgram.metapath2vec:Metapath2Vec",
    "line": "graphmill.models.skipgram.line:Line",
    "prone": "graphmill.models.spectral.prone:ProNe",
    "fastrp": "graphmill.models.spectral.fastrp:FastRp",
    "lightgcn": "graphmill.models.neural.lightgcn:LightGcn",
    "graphsage": "graphmill.models.neural.graphsage:GraphSage",
    "gat": "graphmill.models.neural.gat:Gat",
    "gin": "graphmill.models.neural.gin:Gin",
    "gatne": "graphmill.models.neural.gatne:Gatne",
    "srgnn": "graphmill.models.neural.srgnn:SrGnn",
    "complex": "graphmill.models.neural.complex:ComplEx",
    "distmult": "graphmill.models.neural.distmult:DistMult",
    "transe": "graphmill.models.neural.transe:TransE",
    "popular": "graphmill.models.recommenders.popular:Popular",
    "item_knn": "graphmill.models.recommenders.item_knn:ItemKnn",
    "ease": "graphmill.models.recommenders.ease:Ease",
    "graph_filter": "graphmill.models.recommenders.graph_filter:GraphFilter",
    "blend": "graphmill.models.recommenders.blend:Blend",
}


def _registered() -> dict[str, str]:
    return {each.name: each.value for each in entry_points(group=ENTRY_POINT_GROUP)}


def names() -> list[str]:
    return list(_BUILT_IN | _registered())


def load(name: str) -> type[ModelSettings]:
    """Raises ValueError, for the schema to report."""
    if not (target := _BUILT_IN.get(name) or _registered().get(name)):
        raise ValueError(f'unknown algorithm "{shown_key(name)}". {suggest(name, names())}')
    try:
        found = resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise ValueError(f'algorithm "{name}" cannot be imported from {target}: {error}. Fix its package.') from error
    if not (isinstance(found, type) and issubclass(found, ModelSettings)):
        raise ValueError(f'algorithm "{name}" is {target}, which is no subclass of LocalAlgorithm. Fix its package.')
    if missing := found.missing_methods():
        raise ValueError(f'algorithm "{name}" is {target}, which does not define {" or ".join(missing)}. Add it.')
    return found


def code_of(name: str) -> str:
    """A fingerprint of the code of an algorithm from another package. graphmill's own have none."""
    if name in _BUILT_IN:
        return ""
    packages = {each.__module__.partition(".")[0] for each in load(name).__mro__ if issubclass(each, ModelSettings)}
    files = {file for package in packages - {"graphmill"} for file in _code_files(package)}
    digests = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _code_files(package: str) -> list[Path]:
    """All the modules of a package. Of a lone module, also the lone modules beside it that it imports."""
    module = sys.modules[package]
    if folders := getattr(module, "__path__", None):
        found = (file for folder in folders for file in Path(folder).rglob("*"))
        return [file for file in found if file.suffix in (".py", ".so") and file.is_file()]
    files = [Path(str(module.__file__))]
    for file in files:  # which grows meanwhile
        for node in ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ():
            imported = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            imported += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            beside = (file.with_name(f"{each}.py") for each in imported)
            files += [each for each in beside if each.is_file() and each not in files]
    return files


def parse(settings: dict[str, Any], has_labels: bool = False) -> ModelSettings:
    if not settings.get("algorithm"):
        raise ValueError(f"algorithm is required. Choose from: {', '.join(names())}.")
    return load(str(settings["algorithm"])).model_validate(settings, context={"has_labels": has_labels})


def _parse_field(value: Any, info: ValidationInfo) -> Any:
    return parse(value, bool(info.data and info.data.get("labels"))) if isinstance(value, dict) else value


_Base = TypeVar("_Base", bound=ModelSettings)
# For a field that holds any subclass of `_Base`, which its key `algorithm` names.
Registered = Annotated[SerializeAsAny[_Base], BeforeValidator(_parse_field)]
