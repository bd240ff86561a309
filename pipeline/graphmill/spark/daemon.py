"""The process from which a local Spark forks its Python workers, in place of `pyspark.daemon`."""

import gc
import importlib
import sys
import zipimport

if __name__ == "__main__":
    # Spark puts pyspark's zip files first, where nothing is compiled ahead. An installed package is quicker.
    sys.path.sort(key=lambda path: path.endswith((".zip", ".jar")))
    # Before each task, a worker would read the whole directory of each zip file again, though none changes.
    zipimport.zipimporter.invalidate_caches = lambda self: None  # type: ignore[method-assign]
    # What is imported before the fork is imported once, and not by every worker.
    for module in ("pyspark.sql.pandas.serializers", "pyarrow.dataset", "graphmill.spark.jobs", "pandas"):
        importlib.import_module(module)
    from pyspark.daemon import manager

    gc.freeze()  # a worker collects garbage after each task, and need not look through these modules
    manager()  # type: ignore[no-untyped-call]
