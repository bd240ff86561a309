"""Spark MLlib's Word2Vec on a file of walks. MLlib makes no walks of its own."""

import json
import os
import sys
import time

import numpy as np
from pyspark.ml.feature import Word2Vec
from pyspark.sql import SparkSession
from pyspark.sql.functions import split


def train(threads: int, corpus: str, window: int, out: str) -> dict[str, float]:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    conf = {"spark.driver.memory": "12g", "spark.driver.maxResultSize": "0", "spark.ui.enabled": "false"}
    session = SparkSession.builder.master(f"local[{threads}]").config(map=conf).getOrCreate()
    walks = session.read.text(corpus).select(split("value", " ").alias("walk"))
    started = time.monotonic()
    model = Word2Vec(vectorSize=128, minCount=0, numPartitions=threads, windowSize=window, inputCol="walk").fit(walks)
    seconds = time.monotonic() - started
    model.save(folder := f"{out}.model")
    table = session.read.parquet(f"{folder}/data").toArrow()
    vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    np.savez(out, ids=np.array(table["word"].to_pylist(), int), vectors=vectors)
    return {"seconds": seconds}


if __name__ == "__main__":
    print(json.dumps({"train": train}[sys.argv[1]](**json.loads(sys.argv[2]))))
