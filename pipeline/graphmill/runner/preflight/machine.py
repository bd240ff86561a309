"""What can be found wrong with a machine and its storage before a run starts."""

import os
import shutil
import sys
import tempfile
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from graphmill.config.model import regular_models
from graphmill.config.resources import Devices, InputSize
from graphmill.config.schema import Config
from graphmill.config.variables import expand
from graphmill.errors import InputError, require_extra
from graphmill.runtime.usage import format_bytes, usable_cores
from graphmill.spark.installation import require_java, require_spark
from graphmill.store.retries import OutageError
from graphmill.store.run import home_of
from graphmill.store.stage import new_attempt


def check_packages() -> str:
    require_extra("pipeline", "pyspark", "great_expectations", "numba", "sklearn", "torch")
    import pyspark

    versions = {"Python": sys.version.split()[0], "graphmill": version("graphmill"), "pyspark": pyspark.__version__}
    versions |= {name: version(name) for name in ("great-expectations", "numba", "torch")}
    return ", ".join([*(f"{name} {each}" for name, each in versions.items()), f"Spark {require_spark()}"])


def check_java() -> str:
    spark = None
    with suppress(InputError):  # check_packages names what is wrong with Spark
        spark = require_spark()
    return str(require_java(spark))


def check_storage(config: Config) -> str:
    home = home_of(config)
    probe = home / f".probe-{new_attempt()}"
    try:
        exclusive = probe.create(b"first") and not probe.create(b"second") and probe.read() == b"first"
        probe.delete()
    except OutageError:
        raise
    except OSError as error:
        raise InputError(f"{home} cannot be written: {error}. Fix its permissions, or change workdir.") from None
    if not exclusive:
        raise InputError(
            f"{home} overwrites a file when asked only to create it, so runs could collide. Change workdir."
        )
    return f"{home} can be written"


def find_devices(config: Config) -> Devices:
    settings = config.train
    if settings.launch:
        return Devices(settings.processes or 1, None, False, "not checked, since train.launch trains on other hosts")
    require_extra("train", "torch")
    from graphmill.train.devices import choose_devices, device_memory

    devices = choose_devices(settings)
    free = [device_memory(settings, device) for device in devices]
    if devices[0].type == "cpu":
        ranks = f"{len(devices)} CPU rank{'s' * (len(devices) > 1)}"
        return Devices(len(devices), free[0], False, f"{ranks} on {usable_cores()} cores")
    cards = [f"{device} with {format_bytes(memory or 0)} free" for device, memory in zip(devices, free, strict=True)]
    return Devices(len(devices), min(memory or 0 for memory in free), True, ", ".join(cards))


def require_devices(config: Config, size: InputSize | None = None, names: Collection[str] = ()) -> None:
    """Stop early if the devices that the config insists on are not here, or cannot hold a graph of this size.

    It checks for the models that are named, or else for the regular ones.
    """
    settings = config.train
    if settings.launch or settings.queue or not (settings.device == "cuda" or settings.gpus or settings.memory_gb):
        return
    models = [config.models[name] for name in names or regular_models(config.models)]
    has_shadow_ranks = any(model.shadow and model.engine == "distributed" for model in config.models.values())
    if has_shadow_ranks and all(model.engine != "distributed" for model in models):
        return  # the devices are for that shadow, and these models can do without
    devices = find_devices(config)
    if size:
        for model in models:
            model.estimate(config, size, devices)


def free_temp_disk() -> tuple[str, int]:
    folder = tempfile.gettempdir()
    return folder, shutil.disk_usage(folder).free


def free_spark_disk(config: Config) -> tuple[str, int]:
    """The scratch folders of a local Spark. Its JVM does not follow TMPDIR."""
    named = os.environ.get("SPARK_LOCAL_DIRS") or str(config.spark.conf.get("spark.local.dir", "/tmp"))
    folders = [_nearest(Path(each).absolute()) for each in expand(named, "spark.conf.spark.local.dir").split(",")]
    return named, sum({each.stat().st_dev: shutil.disk_usage(each).free for each in folders}.values())


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())


def free_disk(config: Config) -> int | None:
    """None where the workdir is not local."""
    path = home_of(config).local_path
    return shutil.disk_usage(_nearest(path)).free if path else None
