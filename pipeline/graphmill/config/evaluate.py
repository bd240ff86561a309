"""The `evaluate` section: what is held out, and the thresholds that stop publishing."""

from typing import Annotated

from pydantic import Field, PositiveInt

from graphmill.config.base import Count, Section, Word

Share = Annotated[float, Field(ge=0, le=1)]


class Thresholds(Section):
    #: With fewer test cases than this, a threshold is inconclusive and does not stop the run.
    min_cases: PositiveInt = 200
    #: The lowest `matched_auc` that may be published. A model that has learnt only popularity scores 0.5.
    min_matched_auc: Share = 0.55
    min_auc: Share | None = None  #: The lowest AUC that may be published.
    min_recall: Share | None = None  #: The lowest Recall@K that may be published.
    min_mrr: Share | None = None  #: The lowest mean reciprocal rank that may be published.
    #: How far recall may fall below that of the previous version, as a share of it.
    max_recall_drop: Share | None = None
    min_accuracy: Share | None = None  #: The lowest accuracy on `labels` that may be published.


class Evaluate(Thresholds):
    #: The relation whose newest edges are held out, to measure the models on.
    holdout: Word | None = None
    fraction: float = Field(0.05, gt=0, le=0.5)  #: The share of that relation's edges to hold out.
    #: After the gate, go on training with the held-out edges and the test sessions, and publish that model.
    refit: bool = True
    k: Count = 20  #: The K of Recall@K.
