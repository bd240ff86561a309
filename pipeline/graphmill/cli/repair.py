"""`graphmill repair`: rebuild the log of versions, and say what was done."""

from collections.abc import Iterator

from graphmill.cli.options import ConfigFile
from graphmill.cli.output import print_rows, results
from graphmill.cli.sync import follow_live_version
from graphmill.config.dates import today
from graphmill.config.loader import load_config
from graphmill.store.history import order_of
from graphmill.store.repair import Repair, repair_log
from graphmill.store.run import home_of
from graphmill.store.versions import Versions


def repair(config: ConfigFile) -> None:
    """Rebuild the log of versions, leaving out those that are missing or damaged. No version is deleted."""
    from graphmill.ingest.deletions import record_requests
    from graphmill.runner.forgetting import clean_live_version

    settings = load_config(config)
    store = Versions(home_of(settings))
    record_requests(settings, today(settings.timezone))
    done = repair_log(store, before_switch=lambda: clean_live_version(settings, store))
    for fault in done.faults:
        results.print(f"Found: {fault}")
    print_rows(_rows(done))
    if done.pins_lost:
        results.print(
            "The lost records may have held pins, so every version is now pinned. Hand each back to retention with:\n"
            f"  graphmill versions {config} --unpin VERSION"
        )
    if done.damage:
        results.print("A version that is struck off keeps its files. Restore them and repair again, or delete them.")
    live = store.history().live
    outcome = "The log is repaired." if done.changed else f"Nothing to repair in {store.home}."
    results.print(outcome, f"{live} is live." if live else "No version is live. Run the pipeline to publish one.")
    if live:
        follow_live_version(settings, live, again=f"graphmill repair {config}")


def _rows(done: Repair) -> Iterator[tuple[str, str]]:
    history = done.history
    for version in sorted([*history.published, *done.damage], key=order_of, reverse=True):
        if version in done.damage:
            yield version, f"struck off: {done.damage[version]}"
        else:
            states = ", rolled back" * (version in history.rolled_back) + ", pinned" * (version in history.pinned)
            yield version, f"whole{states}"
