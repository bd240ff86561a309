"""The whole config, and the rules that span its sections."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, StrictBool, ValidationInfo, field_validator, model_validator

from graphmill.config.base import Amount, Count, Name, OneOrMore, Section, Word
from graphmill.config.dates import TimeZone
from graphmill.config.delivery import Alerts, Sink
from graphmill.config.edges import Relation, directions_between
from graphmill.config.evaluate import Evaluate
from graphmill.config.features import FeatureTable
from graphmill.config.holdout import Holdout
from graphmill.config.lists import Labels, NodeList
from graphmill.config.model import ModelSettings
from graphmill.config.references import (
    problem_with_edge_type,
    problem_with_ends,
    problem_with_rules,
    problem_with_shadows,
    problem_with_sink,
)
from graphmill.config.registry import Registered
from graphmill.config.resources import Devices, InputSize, Resources
from graphmill.config.sessions import SESSIONS, USER, Sessions
from graphmill.config.train import Train
from graphmill.config.validation import Validation
from graphmill.errors import suggest

MAX_INT64 = 2**63 - 1
MaxId = Annotated[int, Field(ge=0, le=MAX_INT64)]
IdType = Literal["string", "int"]
Format = Literal["parquet", "npy", "word2vec", "euler", "graph4rec"]

# Folders of a version that stand beside the models' own.
_RESERVED_NAMES = ("configs", "nodes")

MAX_EXPORT_SHARDS = 1024  # the most tasks that Airflow maps by default


def for_type(setting: dict[str, int] | int | None, node_type: str) -> int | None:
    """Look up a setting that is given either for each type or once for all."""
    return setting.get(node_type) if isinstance(setting, dict) else setting


class Graph(Section):
    #: The number of stored shards, by default one for each 2 million edges. A recommender is fitted in at least as
    #: many. It changes neither graph nor walks, and lists only by rounding.
    shards: Annotated[int, Field(ge=1, le=100_000)] | None = None
    #: Drop the edges of nodes with fewer edges than this, in one pass. Give one number, or one for each node type.
    min_degree: Count | dict[Word, Count] | None = None
    #: Keep each node's N highest-weight edges. Give one number, or one for each node type.
    max_degree: Count | dict[Word, Count] | None = None


class Wait(Section):
    #: A file, such as `_SUCCESS`, that must exist before a day of `edges` or `sessions` counts as complete.
    marker: str | None = None
    #: How long Airflow waits for the day's input. `graphmill run` does not wait.
    hours: float = Field(6, ge=0, le=1_000_000)
    poll_seconds: Amount = 300  #: How often Airflow looks for the day's input.


class Retention(Section):
    #: How many of the newest versions to keep. The live version and pinned versions are always kept.
    versions: PositiveInt = 30
    #: How long to keep the work of a run that has not published.
    unfinished_days: float = Field(7, gt=0, le=999_999_999)


class Export(Section):
    #: The number of export tasks. By default it follows the input's size: 1 up to 2 MB, 10 for 200 MB and 100 for
    #: 20 GB. With a query it is 4. The files are the same for any number.
    shards: Annotated[int, Field(ge=1, le=MAX_EXPORT_SHARDS)] | None = None
    #: The file formats of the vectors. Parquet is always written.
    formats: Annotated[list[Format], OneOrMore] = ["parquet"]


class Spark(Section):
    master: str = "local[*]"  #: The URL of Spark's master.
    conf: dict[str, StrictBool | str] = {}  #: Any Spark settings. They override those that graphmill sets.
    #: A graph larger than this is walked by shuffles, with the same result. By default it is an executor's memory.
    walk_memory_gb: Amount | None = None


class Airflow(Section):
    #: How many times Airflow retries a task. A fault in the config or the data is never retried.
    retries: int = Field(2, ge=0, le=1_000_000_000)
    #: How long one attempt at a task may take. It is then stopped, and retried like any other failure.
    timeout_hours: Annotated[float, Field(gt=0, le=1_000_000)] = 24


class Propagation(Section):
    #: A YAML file to publish a copy of, with the values in `set`. Its comments and layout are kept.
    file: str | None = None
    #: The new value of each key of `file`. Keys are dotted paths, and values may be Jinja templates.
    set: dict[str, Any] = {}
    #: A Jinja template of any text file, instead of `file`. The result's name has no `.j2`.
    template: str | None = None
    output: str | None = None  #: A path where the result is also written, atomically, whenever a version goes live.

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.file) == bool(self.template) or bool(self.file) != bool(self.set):
            raise ValueError("give either file with set, or template alone.")
        return self

    @property
    def source(self) -> str:
        return self.file or self.template or ""

    @property
    def name(self) -> str:
        """The file's name under a version's `configs`."""
        name = PurePosixPath(self.source).name
        return name.removesuffix(".j2") if self.template else name


class Algorithm(ModelSettings):
    """A model's settings, with the methods that read the whole config."""

    def check(self, config: "Config") -> Iterator[str]:
        """Yield what is wrong between these settings and the rest of the config, each with its fix."""
        yield from ()

    def learnt_for(self, config: "Config") -> list[Any]:
        """What its fit takes from its lists and the rest of the config. It is fitted again when this changes."""
        return []

    @abstractmethod
    def estimate(self, config: "Config", size: InputSize, devices: Devices) -> Resources:
        """Raises InputError if the model cannot fit the devices at all."""


class Config(Section):
    name: Name  #: The id of the Airflow DAG, and the folder under `workdir`. It may have letters, digits, `_` and `-`.
    workdir: str = "work"  #: Where runs and published versions are stored: a path, or any fsspec URL.
    #: When Airflow runs the DAG, as a cron expression. With `null` it runs only when triggered.
    schedule: str | None = "0 2 * * *"
    timezone: TimeZone = "UTC"  #: The IANA time zone of the schedule and of the data date.
    seed: int = Field(0, ge=0, le=MAX_INT64)  #: The random seed for walks, training and the holdout.
    #: Accept only integer IDs from 0 to this, inclusive. Give one number, or one for each node type.
    max_id: MaxId | dict[Word, MaxId] | None = None
    #: Whether IDs are text or 64-bit integers. Give one value, or one for each node type.
    id_type: IdType | dict[Word, IdType] | None = None
    window_days: int = Field(1, ge=1, le=100_000)  #: How many daily partitions a run reads, ending at the data date.
    #: The edge lists, with one entry for each relation. A config needs `edges`, `sessions` or both.
    edges: dict[Word, Relation] = {}
    sessions: Sessions | None = None  #: The click log that a session model trains on.
    features: dict[Word, FeatureTable] = {}  #: Side features of nodes, with one entry for each table.
    #: For each node type, nodes that belong to the graph even with no edge. Rules name its other columns.
    nodes: dict[Word, NodeList] = {}
    delete: dict[Word, NodeList] = {}  #: For each node type, a list of IDs that stay out of whatever is live, for good.
    labels: Labels | None = None  #: Class labels of nodes, for evaluation and for supervised models.
    wait: Wait = Wait()  #: How a run knows that the day's input has arrived.
    validation: Validation = Validation()  #: Which faults in the input stop a run.
    graph: Graph = Graph()  #: How the graph is pruned and stored.
    #: The models, by name. All train on the same graph, each in its own task.
    models: dict[Name, Registered[Algorithm]] = Field(min_length=1)
    train: Train = Train()  #: Where and how training runs. Changing these settings trains no model again.
    evaluate: Evaluate = Evaluate()  #: How models are measured, and the gates that they must pass.
    export: Export = Export()  #: How the vectors are written.
    retention: Retention = Retention()  #: How long old versions and unfinished runs are kept.
    spark: Spark = Spark()  #: The Spark that validates the input, builds the graph and samples the walks.
    airflow: Airflow = Airflow()  #: Settings of the Airflow DAG.
    #: Configs of other systems that get the run's counts. The results are in the version's `configs/` folder.
    propagate: list[Propagation] = []
    #: Postgres and Redis servers that are kept on the live version, by name. No run stores this section.
    sinks: dict[Name, Sink] = Field({}, exclude=True, repr=False)
    alerts: Alerts = Field(Alerts(), exclude=True)  #: Who is told of trouble. No run stores this section.

    @property
    def node_types(self) -> list[str]:
        """Every node type, in the order of their rows."""
        ends = {kind for each in self.edges.values() for kind in (each.src_type, each.dst_type)}
        return sorted(ends | {self.sessions.item_type} if self.sessions else ends)

    @property
    def id_types(self) -> list[str]:
        """The node types, and after them the sessions' users where those are not nodes."""
        has_users = self.sessions and USER in self.sessions.owners
        return list(dict.fromkeys([*self.node_types, USER])) if has_users else self.node_types

    @property
    def relations(self) -> list[str]:
        """Every relation, in the order that stored files number them."""
        return sorted(self.edges)

    @property
    def learnt_edges(self) -> dict[str, Relation]:
        return {name: relation for name, relation in self.edges.items() if relation.learn}

    @property
    def members(self) -> list[str]:
        """The models that another learns to combine, and those that they start from."""
        named = [member for model in self.models.values() for member in model.inputs().members]
        return list(dict.fromkeys([*filter(None, (self.models[name].inputs().start_from for name in named)), *named]))

    @property
    def lists(self) -> list[str]:
        """Every list, as `model.list`."""
        return [f"{name}.{each}" for name, model in self.models.items() for each in model.topk]

    @property
    def unlearnt_owners(self) -> list[tuple[str, str]]:
        """The relations and types for which a seen or disliked row makes a node, so that it gets a list of its own.

        The default list might hold the very item. In all other cases such a row adds no node.
        """
        found = set()
        for model in self.models.values():
            for each in model.topk.values():
                owner = USER if model.lists_next_items(each) else each.from_
                for way in directions_between(self.edges, owner, each.to):
                    relation = self.edges[way.relation]
                    bans = relation.has_dislikes or (relation.is_weighted and way.relation in each.exclude)
                    if bans and (each.fallback or model.lists_next_items(each)):
                        found.add((way.relation, owner))
        return sorted(found)

    @property
    def holdout(self) -> Holdout:
        return Holdout(self.evaluate, self.edges, self.sessions, list(self.models.values()))

    @property
    def refits(self) -> bool:
        """Whether the gated models go on to learn from what was held out. Test files are never learnt from."""
        holdout, test_days = self.holdout, self.sessions and self.sessions.test_days
        return self.evaluate.refit and bool(holdout.relations or holdout.session_share or test_days)

    @property
    def inputs(self) -> dict[str, Relation | Sessions]:
        """All that is validated row by row: the relations in their order, and then the clicks."""
        relations: dict[str, Relation | Sessions] = {name: self.edges[name] for name in self.relations}
        return relations | {SESSIONS: self.sessions} if self.sessions else relations

    def thresholds_of(self, model: str) -> Evaluate:
        return self.holdout.thresholds_of(self.models[model])

    def key_of(self, name: str) -> str:
        """Where an input's settings are."""
        return f"edges.{name}" if name in self.edges else name

    def title_of(self, name: str) -> str:
        """What messages call an input."""
        return f'relation "{name}"' if name in self.edges else "the click log"

    def feature_type(self, name: str) -> str:
        return self.features[name].type or name

    def max_id_of(self, node_type: str) -> int | None:
        return for_type(self.max_id, node_type)

    def id_type_of(self, node_type: str) -> IdType | None:
        """What the config says of a type's IDs. None leaves it to the input's column type."""
        if node_type not in self.node_types:  # a setting for every type is meant for nodes, not sessions or their users
            return self.id_type.get(node_type) if isinstance(self.id_type, dict) else None
        stated = self.id_type.get(node_type) if isinstance(self.id_type, dict) else self.id_type
        return stated or (None if self.max_id_of(node_type) is None else "int")

    @property
    def has_queries(self) -> bool:
        return any(relation.sql for relation in self.edges.values())

    @property
    def integer_types(self) -> set[str]:
        """Those that the config itself makes so."""
        return {kind for kind in self.id_types if self.id_type_of(kind) == "int"}

    @field_validator("schedule")
    @classmethod
    def _looks_like_cron(cls, schedule: str | None) -> str | None:
        # Airflow checks the fields themselves, but a run from the shell needs no Airflow.
        if schedule is not None and not re.fullmatch(r"@\w+|\S+(\s+\S+){4,6}", schedule.strip()):
            raise ValueError(f'"{schedule}" is not a cron expression. Write it like "0 2 * * *", or null.')
        return schedule

    @field_validator("models")
    @classmethod
    def _models_see_each_other(cls, models: dict[str, Algorithm], info: ValidationInfo) -> dict[str, Algorithm]:
        return {name: model.among(models, bool(info.data.get("edges"))) for name, model in models.items()}

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if not self.edges and not self.sessions:
            raise ValueError("edges: this key is required, with at least one relation, unless there are sessions.")
        if self.sessions and SESSIONS in self.edges:
            raise ValueError(f'edges: "{SESSIONS}" is the name of the click log. Give the relation another.')
        return self

    @model_validator(mode="after")
    def _types_exist(self) -> Self:
        by_type = {
            "max_id": self.max_id,
            "id_type": self.id_type,
            "nodes": self.nodes,
            "delete": self.delete,
            "labels.type": self.labels and {self.labels.type: None},
            **{f"features.{name}.type": {self.feature_type(name): None} for name in self.features},
            "graph.min_degree": self.graph.min_degree,
            "graph.max_degree": self.graph.max_degree,
        }
        for key, value in by_type.items():
            for kind in value if isinstance(value, dict) else ():
                if kind not in (self.id_types if key in ("id_type", "delete") else self.node_types):
                    raise ValueError(f'{key}: no relation has the type "{kind}". {suggest(kind, self.node_types)}')
        for kind in self.node_types:
            if self.id_type_of(kind) == "string" and self.max_id_of(kind) is not None:
                raise ValueError(
                    f'max_id makes the IDs of "{kind}" integers, but id_type says string. '
                    "Set max_id only for the integer types, as in max_id: {item: 100}."
                )
        return self

    @model_validator(mode="after")
    def _models_fit(self) -> Self:
        for name, model in self.models.items():
            if name in _RESERVED_NAMES:
                raise ValueError(f'models: "{name}" is a folder of every version. Give the model another name.')
            if problem := self._problem_with_inputs(model) or problem_with_shadows(name, self.models):
                raise ValueError(f"models.{name}: {problem}")
            for list_name, settings in model.topk.items():
                problem = problem_with_ends(model, settings, self.node_types, self.edges, self.sessions)
                problem = problem or problem_with_edge_type(model, settings, self.learnt_edges)
                if problem := problem or problem_with_rules(model, settings, self.nodes):
                    raise ValueError(f"models.{name}.topk.{list_name}: {problem}")
            if problem := next(iter(model.check(self)), None):
                raise ValueError(f"models.{name}: {problem}")
        return self

    def _problem_with_inputs(self, model: Algorithm) -> str | None:
        inputs = model.inputs()
        if not getattr(self, inputs.data):
            return f"{model.algorithm} trains on {inputs.data}. Add the {inputs.data} section."
        if inputs.data == "edges" and not self.learnt_edges:
            return f"{model.algorithm} trains on edges, and every relation has learn: false. Remove it from one."
        if inputs.labels and not self.labels:
            return "supervised training needs labels. Add the labels section."
        return None

    @model_validator(mode="after")
    def _sinks_fit(self) -> Self:
        tables = [f"{name}.{kind}" for name, each in self.models.items() if each.vector_dim for kind in self.node_types]
        for name, sink in self.sinks.items():
            if problem := problem_with_sink(sink, self.lists, tables):
                raise ValueError(f"sinks.{name}{problem}")
            if (first := next(key for key, each in self.sinks.items() if each.url == sink.url)) != name:
                raise ValueError(f'sinks.{name} has the URL of "{first}", and each would undo the other. Merge them.')
        return self

    @model_validator(mode="after")
    def _gates_can_be_measured(self) -> Self:
        gates, holdout = self.evaluate, self.holdout
        if (named := holdout.named) and named not in self.edges:
            raise ValueError(f'evaluate.holdout: there is no relation "{named}". {suggest(named, self.edges)}')
        if named and named not in self.learnt_edges:
            raise ValueError(f'evaluate.holdout: "{named}" has learn: false. Name a relation that is learnt.')
        if gates.holdout is True and not gates.refit:
            raise ValueError(
                "evaluate.holdout: with refit: false, what is held out is never learnt. Name its relation."
            )
        measured = {
            name: holdout.has_sessions if each.inputs().data == SESSIONS else bool(holdout.way_of_links(each))
            for name, each in self.models.items()
        }
        sections = {f"models.{name}.evaluate": (each.evaluate, measured[name]) for name, each in self.models.items()}
        for section, (thresholds, is_measured) in {"evaluate": (gates, any(measured.values())), **sections}.items():
            for key in ("min_auc", "min_recall", "min_mrr", "max_recall_drop"):
                if getattr(thresholds, key) is not None and not is_measured:
                    raise ValueError(
                        f"{section}.{key} needs held-out edges. Name their relation in evaluate.holdout"
                        + (", or set sessions.test_days." if self.sessions else ".")
                    )
            if thresholds.min_accuracy is not None and not self.labels:
                raise ValueError(f"{section}.min_accuracy needs labels. Add the labels section.")
        return self

    @model_validator(mode="after")
    def _config_names_differ(self) -> Self:
        names = Counter([*(f"{name}.yaml" for name in self.models), *(each.name for each in self.propagate)])
        name, count = names.most_common(1)[0]
        if count > 1:
            raise ValueError(f"propagate: {count} files would be published as configs/{name}. Rename one.")
        return self
