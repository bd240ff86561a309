"""The `evaluate` section: what is held out, and the thresholds that stop publishing."""

from typing import Annotated

from pydantic import Field, PositiveInt

from graphmill.config.base import Count, Section, Word

Share = Annotated[float, Field(ge=0, le=1)]


class Evaluate(Section):
    holdout: Word | None = None  # a relation
    fraction: float = Field(0.05, gt=0, le=0.5)
    k: Count = 20
    min_cases: PositiveInt = 200
    min_matched_auc: Share = 0.55
    min_auc: Share | None = None
    min_recall: Share | None = None
    min_mrr: Share | None = None
    max_recall_drop: Share | None = None
    min_accuracy: Share | None = None
