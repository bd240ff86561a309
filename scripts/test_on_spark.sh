#!/bin/sh
# Run tests on another Spark than the pinned one: test_on_spark.sh 3.5 [pytest's arguments]
# That pyspark goes into a folder of its own, ahead of the environment's, which stays as it is.
set -eu

series=${1:?"name a Spark, such as 3.5 or 4.0"}
shift
cd "$(dirname "$0")/.."
folder="$PWD/build/spark-$series"

if [ ! -d "$folder" ]; then
    echo "Installing pyspark $series into $folder."
    python -m pip install --quiet --disable-pip-version-check --upgrade --target "$folder.new" "pyspark==$series.*"
    mv "$folder.new" "$folder"
fi

[ $# -gt 0 ] || set -- tests/cluster tests/daily tests/dataset tests/ingest/test_validate.py tests/sessions tests/walks
export SPARK_HOME="$folder/pyspark" PYTHONPATH="$folder${PYTHONPATH:+:$PYTHONPATH}"
exec python -m pytest "$@"
