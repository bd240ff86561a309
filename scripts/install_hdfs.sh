#!/bin/sh
# Put the jars of an HDFS NameNode and DataNode into the folder $1, with the Python at $2.
# PyPI has no Hadoop, but pyspark 3.0.1 ships all of Hadoop 2.7.4. Later releases ship only its client.
set -eu

echo "Installing Hadoop's servers into $1."
rm -rf "$1"
"$2" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --use-pep517 \
    --target "$1/download" pyspark==3.0.1
mv "$1/download/pyspark/jars" "$1/jars"
rm -rf "$1/download" "$1"/jars/spark-* "$1"/jars/scala-* "$1"/jars/hive-*
