"""The test sessions on which a session model may fairly be scored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.sessions import USER
from graphmill.dataset.clicks import Clicks
from graphmill.dataset.view import Dataset
from graphmill.evaluate.holdout import learnt_from_previous, previous_dataset, previous_model, previous_version
from graphmill.evaluate.quality import MAX_USERS
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.store.parts import indices_in
from graphmill.store.run import Run
from graphmill.store.splits import Split


class SessionCases:
    """They lack the items that only the refit learns, since no model here could rank those."""

    def __init__(self, run: Run, model: str) -> None:
        settings, dataset, manifest = run.config.sessions, Dataset.of(run), previous_version(run, model)
        assert settings
        self.item_type, self.every_prefix = settings.item_type, settings.every_prefix
        self.own = Recommender(TrainedModel(run, model), settings.item_type)
        published, self.earlier = previous_model(run, manifest, model), previous_dataset(run, manifest)
        self.previous = Recommender(published, published.item_type) if published and published.item_type else None
        self.notes: dict[str, int] = {}  # for the metrics
        self._has_users, self._is_learnt = USER in settings.owners, dataset.degrees(settings.item_type) > 0
        if run.config.edges:  # which add to the degrees
            self._is_learnt[:] = False
            for learnt in dataset.sessions():
                self._is_learnt[Clicks.of(learnt["items"]).items] = True

        sessions = pa.concat_tables(dataset.sessions([Split.held_out, Split.test_file]))
        if not settings.has_test:
            sessions = sessions[: 4 * MAX_USERS]  # they are stored in hashed order
        seen = np.full(len(sessions), bool(manifest))
        if self.earlier:
            seen = _trained_on(dataset, sessions, self.earlier, settings.item_type)
        seen &= sessions["split"].to_numpy() != Split.test_file
        self._sessions = sessions.filter(~seen)
        num_new = len(self.clicks().examples(1, settings.every_prefix))
        if (
            seen.any()
            and num_new < run.config.thresholds_of(model).cases_needed
            and not learnt_from_previous(run, model)
        ):
            # Too few are new to both. This model has seen none of the others, so it is measured alone.
            self.notes["too_few_to_compare"], self.previous, self._sessions = num_new, None, sessions
        else:
            self.notes["left_out_as_trained_on"] = int(seen.sum())

    def clicks(self, one_for_each_user: bool = False) -> Clicks:
        """Where the log names no user, or a session has none, the session stands for one."""
        sessions = self._sessions
        if one_for_each_user and self._has_users:
            # `user` is set on the latest of a user's sessions. A log with no session IDs has the user as `id`.
            owners = sessions["owner" if "owner" in sessions.column_names else "id"]
            in_test_file = pc.equal(sessions["split"], int(Split.test_file))
            sessions = sessions.filter(pc.or_(pc.or_(sessions["user"].is_valid(), owners.is_null()), in_test_file))
        clicks = Clicks.of(sessions["items"])
        return clicks.only(self._is_learnt[clicks.items])


def _trained_on(dataset: Dataset, tests: pa.Table, earlier: Dataset, item_type: str) -> Array:
    """Which `tests` were learnt from the earlier dataset: those with its IDs and first items, or ended in its time."""

    def names(source: Dataset, sessions: pa.Table) -> pa.Array:
        items = source.ids(item_type, pc.list_element(sessions["items"], 0).to_numpy()).cast(pa.string())
        return pc.binary_join_element_wise(sessions["id"].combine_chunks().cast(pa.string()), items, "\n")

    own, own_times = names(dataset, tests), pc.struct_field(tests["ending"], "time").to_numpy()
    seen = np.zeros(len(tests), bool)
    for sessions in earlier.sessions() if item_type in earlier.counts else ():
        seen |= indices_in(own, names(earlier, sessions)) >= 0
        if "ending" in sessions.column_names:  # which a version of format 1 lacks
            last_time = pc.struct_field(sessions["ending"], "time").to_numpy().max(initial=0)
            seen |= (own_times > 0) & (own_times <= last_time)
    return seen
