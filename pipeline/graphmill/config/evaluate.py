"""The `evaluate` section: what is held out, and the thresholds that stop publishing."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveInt, StrictBool

from graphmill.config.base import Count, OneOrMore, Section, Word

Share = Annotated[float, Field(ge=0, le=1)]
GateName = Literal[
    "no_signal",
    "lost_signal",
    "unlike_day",
    "worse_than_live",
    "lost_owners",
    "empty_lists",
    "all_fallback",
    "low_coverage",
]
GATE_NAMES: tuple[str, ...] = get_args(GateName)
MIN_USERS = 20  # with fewer, a gate is inconclusive
LINK_THRESHOLDS = ("min_matched_auc", "min_auc", "min_recall", "min_mrr", "max_recall_drop")


class Thresholds(Section):
    #: Gates that are on by default, and that you turn off. Each stop names its own.
    accept: Annotated[list[GateName], OneOrMore] = []
    #: With fewer test cases than this, a gate is inconclusive and does not stop the run. Unset, a threshold needs 200.
    min_cases: PositiveInt | None = None
    #: The lowest `matched_auc` that may be published. It is 0.55 if you name the holdout or the test sessions.
    min_matched_auc: Share | None = None
    min_auc: Share | None = None  #: The lowest AUC that may be published.
    min_recall: Share | None = None  #: The lowest Recall@K that may be published.
    min_mrr: Share | None = None  #: The lowest mean reciprocal rank that may be published.
    #: How far recall may fall below that of the previous version, as a share of it.
    max_recall_drop: Share | None = None
    min_accuracy: Share | None = None  #: The lowest accuracy on `labels` that may be published.

    @property
    def cases_needed(self) -> int:
        """For a threshold, which allows for no noise by itself."""
        return self.min_cases or 200


class Evaluate(Thresholds):
    #: The relation whose newest edges are held out, to measure the models on. Unset, a config with `{date}` holds out
    #: the relations that its lists are for, and its newest sessions. `true` does that for any config, and `false`
    #: for none.
    holdout: Word | StrictBool | None = None
    fraction: float = Field(0.05, gt=0, le=0.5)  #: The share of a relation's edges, or of the sessions, to hold out.
    #: After the gate, go on training with the held-out edges and the test sessions, and publish that model.
    refit: bool = True
    k: Count = 20  #: The K of Recall@K.
