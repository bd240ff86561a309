"""Putting the page together."""

import logging
from collections.abc import Callable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from graphmill.evaluate.findings import BASELINES
from graphmill.report import charts, numbers, vectors
from graphmill.report.findings import Cost, Findings
from graphmill.report.summary import ledgers, notices
from graphmill.report.trends import direction, graph_trends, key_figures, model_trends, volume_trends
from graphmill.runtime.usage import format_bytes
from graphmill.store.history import order_of
from graphmill.store.run import Run

log = logging.getLogger(__name__)


def render_run(run: Run, costs: Callable[[], list[Cost]], version: str | None, error: str | None) -> str:
    outcome = {"config": run.config, "plan": run.plan, "version": version, "error": error}
    try:
        return render("report.html", **outcome, **_details(run, version, costs))
    except Exception as failure:  # the report must never be what keeps a good version from being published
        log.warning("the report holds only the outcome: %r", failure)
        return render("outcome.html", **outcome)


def render_copy_report(name: str, copy: str, source: str, deleted: dict[str, int]) -> str:
    """The source's own report may quote the IDs, so nothing of it is copied."""
    counts = " and ".join(f'{count:,} of the type "{kind}"' for kind, count in deleted.items())
    text = f"This is version {source} without the IDs that have been deleted since: {counts}. Nothing was trained."
    links = {f"The report of {source}": f"../{source}/report.html"}
    return render_message(f"{name} {copy}", text, links)


def render_message(heading: str, text: str, links: dict[str, str]) -> str:
    return render("message.html", heading=heading, text=text, links=links)


def render(template: str, /, **values: object) -> str:
    # An error can quote a file name that is not valid Unicode.
    return _templates().get_template(template).render(values).encode(errors="replace").decode()


def _details(run: Run, version: str | None, costs: Callable[[], list[Cost]]) -> dict[str, object]:
    found, types = Findings(run, version, costs), run.config.node_types
    page = run.versions.folder(version) / "report.html" if version else run.report_file
    live = found.live and run.versions.original_of(found.live)
    to_home = "../" * page.url.removeprefix(f"{run.home}/").count("/")
    return {
        "found": found,
        "baselines": BASELINES,
        "goes_live": version and (not live or order_of(version) >= order_of(live)),
        "notices": notices(run, found),
        "figures": key_figures(found.days, run.config),
        "ledgers": ledgers(run.config, found.validated, found.gated_graph),
        "refit_ledgers": ledgers(run.config, None, found.graph) if run.config.refits else {},
        "listed_types": {
            kind
            for model in run.config.models.values()
            for each in model.topk.values()
            for kind in (each.from_, each.to)
        },
        "volume_trends": volume_trends(found.days),
        "data_docs": found.validated and f"{to_home}stages/{run.validate.folder.name}/{found.validated.data_docs}",
        "to_home": to_home,
        "directions": {name: direction(found.days, name) for name in run.config.models},
        "graph_trends": graph_trends(found.days, run.config),
        "model_trends": {name: model_trends(found.days, name, types) for name in run.config.models},
    }


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("graphmill.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        numbers.amount,
        numbers.score,
        numbers.percent,
        numbers.duration,
        numbers.when,
        format_bytes,
        numbers.clipped,
    )
    environment.filters.update({each.__name__: each for each in filters})
    environment.globals.update(frame=charts, map_width=vectors.MAP_WIDTH, map_height=vectors.MAP_HEIGHT)
    return environment
