"""What the graph's counts rule out, which should not wait for the walks."""

from graphmill.config.resources import Devices, InputSize
from graphmill.export.configs import render_configs
from graphmill.runner.preflight.machine import require_devices
from graphmill.store.run import Run


def check_counts(run: Run) -> None:
    render_configs(run)
    if not all(run.train(model).is_complete() for model in run.config.models):
        stats = run.graph.stats
        nodes, edges = ({name: each["count"] for name, each in stats[key].items()} for key in ("nodes", "edges"))
        size, host = InputSize(nodes, edges), Devices(1, None, False, "")
        for model in (model for model in run.config.models.values() if model.engine == "local"):
            model.estimate(run.plan.config, size, host)  # which refuses a graph past the model's limit
        require_devices(run.config, size)
