"""The shortcut that stops measuring a file's IDs once its first row is plainly an edge."""

from hypothesis import assume, given
from hypothesis import strategies as st

from graphmill.ingest.read.diagnostics import Extent, FirstRow

NUMBERS = st.integers(18, 26)
EXTENTS = st.builds(Extent, st.sampled_from([0, 1, 18, 22]), NUMBERS, NUMBERS)
FIRST_ROWS = st.builds(FirstRow, st.just(1), st.tuples(NUMBERS, NUMBERS), st.just(False)) | st.sampled_from(
    [FirstRow(1, (0, 1), True), FirstRow(1, (0, 1, 2), True)]
)


@given(FIRST_ROWS, EXTENTS, EXTENTS, NUMBERS)
def test_later_ids_do_not_change_the_findings_on_a_settled_first_row(first, so_far, later, rows):
    assume(first.is_settled(so_far))
    assert list(first.findings("f", rows, so_far)) == list(first.findings("f", rows, so_far.merged(later)))
