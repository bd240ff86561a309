"""`graphmill tune`: search a model's settings, and print the best as YAML."""

from typing import Annotated

import typer
import yaml

from graphmill.cli.options import ConfigFile, Date
from graphmill.cli.output import notes
from graphmill.cli.run import execute_steps
from graphmill.config.dates import data_date
from graphmill.config.loader import load_config
from graphmill.config.model import regular_models
from graphmill.errors import require_extra


def tune(
    config: ConfigFile,
    model: Annotated[str | None, typer.Option(help="A model of the config. [default: the first]")] = None,
    minutes: Annotated[float, typer.Option(min=0, max=1e6, help="How long to start new trials for.")] = 10,
    date: Date = None,
) -> None:
    """Search a model's settings on held-out data, and print the YAML to paste. Nothing is published."""
    require_extra("tune", "optuna")
    from graphmill.runner.tuning import tune

    settings = load_config(config)
    name = model or next(iter(regular_models(settings.models)))
    # Nothing is published, so a shadow is tuned like any model, and its failures are errors.
    models = {key: each.model_copy(update={"shadow": False}) for key, each in settings.models.items()}
    settings = settings.model_copy(update={"models": models})
    trials = tune(settings, name, data_date(date, settings.timezone), 60 * minutes, execute_steps)
    first, best = trials[0], max(trials, key=lambda trial: trial.value)
    notes.print(f"\nThe best of {len(trials)} trials has {best.measure} {best.value:.4f}. Now: {first.value:.4f}.")
    chosen = {"algorithm": settings.models[name].algorithm, **best.settings}
    print(yaml.safe_dump({"models": {name: chosen}}, sort_keys=False), end="")
