"""A published version's lists against a file of what happened later."""

from graphmill.backtest.against import Against
from graphmill.backtest.logs import LogReader, only_input, valid_pairs
from graphmill.backtest.scoreboard import Result, Scoreboard
from graphmill.backtest.subjects import candidates, nothing_to_score, on_relation
from graphmill.backtest.version import Version
from graphmill.config.schema import Config, Wait
from graphmill.config.sessions import SESSIONS
from graphmill.store.deletions import Deletions
from graphmill.store.run import home_of
from graphmill.store.versions import Versions


def score_version(
    config: Config,
    path: str,
    name: str | None = None,
    relation: str | None = None,
    only: str | None = None,
    against: str | None = None,
) -> tuple[str, Result]:
    """The version's name, by default the live one's, and its scores. The file is read as the relation is."""
    versions = Versions(home_of(config))
    version = Version(versions, versions.require(name) if name else versions.live())
    found, reasons = candidates(version.config, only)
    if not found:
        raise nothing_to_score(reasons)
    relation = relation or found[0].relation
    subjects, others = on_relation(version.config, found, relation)
    shop = Against(against, subjects) if against else None
    if shop:
        shop.newest(version.date)

    unread = {"order": None} if relation == SESSIONS else {"sql": None, "half_life_days": None}
    alone = only_input(version.config, relation, path=[path], time=None, **unread)
    rows = LogReader(alone.model_copy(update={"wait": Wait(), "workdir": config.workdir}), version.date).table()
    pairs = valid_pairs(rows, version.config, relation, version.integer_types, Deletions(versions.home))
    board = Scoreboard(subjects, reasons | others, shop)
    for subject in subjects:
        board.add(version.date, version, subject, pairs, version.date)
    return version.name, board.result([])
