"""What the store costs for each case: the real runner on work that takes no time.

    python -m eval_pipeline_tests.benchmarks.store_cost [CASES]

It starts a PostgreSQL of its own on loopback, with its default settings.
"""

import asyncio
import contextlib
import sys
import time

import sqlalchemy as sa

from eval_pipeline.records.result import Answer, Step, StepKind
from eval_pipeline.records.run import Purpose
from eval_pipeline.records.values import digest
from eval_pipeline.running.budget import Cap
from eval_pipeline.running.runner import Done, Runner
from eval_pipeline.store import schema
from eval_pipeline.store.database import Store
from eval_pipeline.store.leases import Lease
from eval_pipeline.store.results import Slot, attempts, result_row
from eval_pipeline_tests.support.servers import postgres_server


class PaidWork:
    """Reserves money, and gives a result with a trace of about 1 kB."""

    stops_on_errors = False

    def __init__(self, run, cases):
        self.run, self.keys = run, [str(n) for n in range(cases)]

    @contextlib.asynccontextmanager
    async def open(self, runner):
        async def do(key):
            await runner.budget.reserve(0.001)
            runner.budget.settle(0.001, None)
            answer = Answer(output="spam", trace=[Step(StepKind.TOOL, "look", output=digest(key) * 40)])
            return Done(
                schema.results, result_row(self.run, Slot(key, digest(key), 0), digest(0), answer, str)
            )

        yield do

    def stored_since(self, connection):
        return []


def measure(store, server, concurrency, cases):
    def server_seconds():
        family = [server, *server.children()] if server else []
        return sum(sum(process.cpu_times()[:4]) for process in family)

    run, transactions = digest([concurrency]), []
    runner = Runner(
        store, Lease("inbox", run, Purpose.VARIANT), PaidWork(run, cases), concurrency, Cap(1e9, True)
    )

    def count(connection):
        transactions.append(None)

    sa.event.listen(sa.Engine, "commit", count)
    clocks = time.perf_counter, time.process_time, server_seconds
    before = [clock() for clock in clocks]
    asyncio.run(runner.run())
    wall, own, theirs = ((clock() - start) * 1000 for clock, start in zip(clocks, before, strict=True))
    sa.event.remove(sa.Engine, "commit", count)
    started = time.process_time()
    with store.reading() as connection:
        assert len(attempts(connection, run)) == cases
        print(
            f"{connection.dialect.name}, concurrency {concurrency}, {cases} cases: ms a case: "
            f"{wall / cases:.3f} wall, {own / cases:.3f} our CPU, {theirs / cases:.3f} the server's; "
            f"{len(transactions) / cases:.3f} transactions a case, of {wall / len(transactions):.1f} ms; "
            f"{(time.process_time() - started) * 1000 / cases:.4f} ms a case to read the index",
            flush=True,
        )


def main():
    cases = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
    with postgres_server() as cluster:
        postgres = Store(cluster.create_database("costs"))
        for store, server in (
            (Store(f"sqlite:///{cluster.folder}/s.db"), None),
            (postgres, cluster.process("postgres")),
        ):
            measure(store, server, 1, cases // 40)
            measure(store, server, 64, cases)
        with postgres.reading() as connection:
            size = connection.scalar(
                sa.text("SELECT pg_total_relation_size('results') / count(*) FROM results")
            )
        print(f"postgresql: {size} bytes a result")


if __name__ == "__main__":
    main()
