# Airflow, a Spark cluster and S3 on one machine. Start with: make .env && docker compose up --build --wait
# docs/airflow.md says which parts of this file have been checked, and how.
name: graphmill

x-health: &health
  interval: 15s
  timeout: 30s
  retries: 5
  start_period: 60s

x-storage: &storage
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run make .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make .env}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  FSSPEC_S3_ENDPOINT_URL: http://s3:8333

x-graphmill: &graphmill
  # Each service builds its own tag, from the same cached layers.
  build: .
  init: true
  restart: unless-stopped
  volumes:
    - ./dags:/opt/graphmill/dags:ro
    - ./examples:/opt/graphmill/examples:ro
    - ${CONFIGS:-./examples/shop/compose}:/opt/graphmill/configs:ro
    - data:/data
    - airflow-logs:/opt/airflow/logs

x-airflow-environment: &airflow-environment
  <<: *storage
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_SECRET_KEY:?run make .env}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run make .env}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
  AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make .env}@postgres/airflow
  AIRFLOW__CORE__DAGS_FOLDER: /opt/graphmill/dags
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run make .env}
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make .env}@postgres/airflow
  GRAPHMILL_CONFIGS: /opt/graphmill/configs
  # The pools that `setup` makes. Their slots add up to the workers', so a task waits in its pool and not in Celery's
  # queue, where Airflow would fail it after half an hour.
  GRAPHMILL_POOLS: gpu,spark
  # For the URLs of sinks.
  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
  REDIS_PASSWORD: ${REDIS_PASSWORD:?run make .env}

x-airflow: &airflow
  <<: *graphmill
  environment: *airflow-environment
  depends_on:
    setup: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-airflow-worker: &airflow-worker
  <<: *airflow
  shm_size: 2gb
  depends_on:
    airflow-api-server: {condition: service_healthy}
    spark-worker: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d "celery@$$(hostname)"

services:
  postgres:
    image: postgres:16.10-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      # Over TCP, since the temporary server of the first start answers only on the socket.
      test: pg_isready --host 127.0.0.1 --username airflow

  redis:
    image: redis:7.2.10-bookworm
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    healthcheck:
      <<: *health
      test: redis-cli ping | grep -q PONG

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for keys, so the rest of SeaweedFS stays on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *storage
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - s3:/data
    healthcheck:
      <<: *health
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz

  # The shop's own servers, apart from Airflow's.
  sink-postgres:
    image: pgvector/pgvector:0.8.1-pg16
    profiles: [sinks]
    restart: unless-stopped
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
    ports:
      - 127.0.0.1:15432:5432
    volumes:
      - sink-postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      test: pg_isready --host 127.0.0.1 --username shop

  sink-redis:
    image: redis:7.2.10-bookworm
    profiles: [sinks]
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    ports:
      - 127.0.0.1:16379:6379
    volumes:
      - sink-redis:/data
    healthcheck:
      <<: *health
      test: redis-cli ping | grep -q PONG

  # Makes the database's tables, the pools, the bucket and the example's input, and ends.
  setup:
    <<: *airflow
    restart: "no"
    command:
      - sh
      - -ec
      - |
        airflow db migrate
        airflow pools set default_pool 4 "The slots of airflow-worker, but for the one of the pool spark"
        airflow pools set spark 1 "One application takes all of the Spark cluster's cores"
        airflow pools set gpu 1 "The slots of airflow-worker-gpu"
        python -c 'import fsspec; s3 = fsspec.filesystem("s3"); s3.exists("graphmill") or s3.mkdir("graphmill")'
        python /opt/graphmill/examples/shop/shop_data.py --out /data/shop --after 30
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  airflow-api-server:
    <<: *airflow
    command:
      - sh
      - -ec
      - |
        printf '{"admin": "%s"}' "$$AIRFLOW_ADMIN_PASSWORD" > "$$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated"
        exec airflow api-server
    environment:
      <<: *airflow-environment
      AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run make .env}
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      <<: *health
      test: curl --fail --silent http://127.0.0.1:8080/api/v2/monitor/health

  airflow-scheduler:
    <<: *airflow
    command: airflow scheduler
    healthcheck:
      <<: *health
      test: airflow jobs check --job-type SchedulerJob --local

  airflow-dag-processor:
    <<: *airflow
    command: airflow dag-processor
    healthcheck:
      <<: *health
      test: airflow jobs check --job-type DagProcessorJob --local

  airflow-triggerer:
    <<: *airflow
    command: airflow triggerer
    healthcheck:
      <<: *health
      test: airflow jobs check --job-type TriggererJob --local

  airflow-worker:
    <<: *airflow-worker
    command: airflow celery worker --concurrency 5
    # Spark's driver runs here, and its executors call it back by this name.
    hostname: airflow-worker
    environment:
      <<: *airflow-environment
      SPARK_LOCAL_HOSTNAME: airflow-worker

  # Takes the training tasks of configs that say `train: {queue: gpu}`, one at a time.
  airflow-worker-gpu:
    <<: *airflow-worker
    profiles: [gpu]
    command: airflow celery worker --concurrency 1 --queues gpu
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  spark-master:
    <<: *graphmill
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --webui-port 8081
    hostname: spark-master
    ports:
      - 127.0.0.1:8081:8081
    healthcheck:
      <<: *health
      test: curl --fail --silent http://spark-master:8081/json/

  spark-worker:
    <<: *graphmill
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker spark://spark-master:7077
      --cores ${SPARK_WORKER_CORES:-2} --memory ${SPARK_WORKER_MEMORY:-2g} --work-dir /tmp/spark --webui-port 8081
    # Executors inherit these, and read and write the bucket themselves.
    environment: *storage
    deploy:
      replicas: ${SPARK_WORKERS:-2}
    depends_on:
      spark-master: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: curl --fail --silent "http://$$(hostname):8081/json/"

networks:
  default:
    # The default name has an underscore, which Spark refuses in a host name.
    name: graphmill

volumes:
  airflow-logs:
  data:
  postgres:
  s3:
  sink-postgres:
  sink-redis:
