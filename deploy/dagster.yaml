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

# The workers are the limit, and a run may wait for one for any time.
run_queue: {max_concurrent_runs: -1, dequeue_interval_seconds: 2}
run_monitoring: {enabled: true, start_timeout_seconds: 0, poll_interval_seconds: 60}

python_logs: {python_log_level: INFO}
telemetry: {enabled: false}
nux: {enabled: false}
