# The instance of every process in a cluster: the UI, the daemon, the workers and `run --workers`.
storage:
  postgres:
    # postgresql+psycopg2://user:password@host/name
    postgres_url: {env: DAGSTER_POSTGRES_URL}

# Each Dagster run is one Celery task, and executes its steps in the worker that takes it.
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker: {env: CELERY_BROKER_URL}
    backend: {env: CELERY_RESULT_BACKEND}

# The workers are the limit.
run_queue: {max_concurrent_runs: -1, dequeue_interval_seconds: 2}
# Each suite's sensor fails the runs of a lost worker. Dagster's own monitor cannot see that one is lost,
# and would fail a run that is only waiting for a free one.
run_monitoring: {enabled: false}

python_logs: {python_log_level: INFO}
telemetry: {enabled: false}
nux: {enabled: false}
