# One image for Airflow and Spark, so that executors find the driver's Python and graphmill at the same path.
# On Linux, pip's torch is the CUDA build, so the GPU worker uses this image too.
FROM python:3.11.13-slim-bookworm

# Spark's scripts call ps, the health checks call curl, and Triton compiles its launcher with gcc.
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl gcc libc6-dev openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /opt/graphmill

# The large packages come first, so that a change to graphmill does not fetch them again.
COPY constraints.txt ./
RUN pip install --constraint constraints.txt \
    apache-airflow great-expectations numba pyspark s3fs torch \
    apache-airflow-providers-celery==3.26.0 "celery[redis]==5.6.3" "kombu[redis]==5.6.2" redis==6.4.0 \
    asyncpg==0.32.0 psycopg2-binary==2.9.13

COPY pyproject.toml README.md ./
COPY pipeline pipeline
COPY sql sql
RUN pip install --constraint constraints.txt ".[all]"

# A new named volume takes its owner from the folder that it covers.
RUN useradd --create-home --uid 50000 graphmill \
    && install -d -o graphmill -g graphmill /opt/airflow /opt/airflow/logs /data
USER graphmill
ENV AIRFLOW_HOME=/opt/airflow
WORKDIR /opt/airflow
