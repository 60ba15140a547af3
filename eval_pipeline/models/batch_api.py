"""Anthropic's Message Batches."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from eval_pipeline.models.client import ModelClient
from eval_pipeline.models.request import MESSAGES
from eval_pipeline.models.retries import Transient
from eval_pipeline.records.problems import CallError, Fatal
from eval_pipeline.records.values import Json, parse_json

T = TypeVar("T")

BatchOutcome = Json | Exception
"""An item's response; or a `Transient`, a `CallError` or a `Fatal`."""

_CLOCK_SKEW = 3600
_NO_BATCHES = "This server has no Message Batches. Leave out --batch."


@dataclass(frozen=True)
class RemoteBatch:
    id: str
    size: int
    results_url: str | None
    """None until the batch has ended."""


class BatchApi:
    """A provider's batch endpoints. Each method retries, and raises only `Fatal` or `RunStopped`."""

    def __init__(self, client: ModelClient) -> None:
        self._client = client
        self._batches = client.sdk_client.messages.batches

    async def create(self, bodies: dict[str, Json]) -> str | None:
        """The batch's id. None if the server may have taken it, but its answer was lost."""
        requests = [{"custom_id": custom_id, "params": body} for custom_id, body in bodies.items()]

        async def attempt() -> str | None:
            try:
                return (await self._batch(lambda: self._batches.create(requests=requests), _NO_BATCHES)).id
            except Transient as fault:
                if fault.refused or fault.unreachable:
                    raise
                return None

        return await self._retried(attempt)

    async def get(self, remote_id: str) -> RemoteBatch:
        absent = (
            f"The server has no batch {remote_id}, which this run submitted. "
            "Use a key of the same workspace, or start over with --fresh."
        )
        return await self._retried(lambda: self._batch(lambda: self._batches.retrieve(remote_id), absent))

    async def since(self, created: float) -> list[RemoteBatch]:
        """Lists batches, at least as far back as that time."""

        async def listed() -> list[RemoteBatch]:
            found = []
            async for page in (await self._batches.list(limit=100)).iter_pages():
                found += [_remote(batch) for batch in page.data]
                if any(batch.created_at.timestamp() < created - _CLOCK_SKEW for batch in page.data):
                    break
            return found

        return await self._retried(lambda: self._once(listed, _NO_BATCHES))

    async def outcomes(self, batch: RemoteBatch) -> dict[str, BatchOutcome]:
        """The results of a batch that has ended, by `custom_id`."""
        absent = f"The results of the batch {batch.id} are gone. Start over with --fresh."

        async def downloaded() -> dict[str, BatchOutcome]:
            raw = await self._once(
                lambda: self._client.sdk_client.get(batch.results_url, cast_to=bytes), absent
            )
            try:
                lines = [parse_json(line) for line in raw.splitlines() if line.strip()]
                found = {line["custom_id"]: self._outcome(line["result"]) for line in lines}
            except (ValueError, LookupError, TypeError):
                raise Transient(f"the results of {batch.id} cannot be read") from None
            if len(found) < batch.size:
                raise Transient(f"only {len(found):,} of the {batch.size:,} results of {batch.id} arrived")
            return found

        return await self._retried(downloaded)

    def _outcome(self, result: Json) -> BatchOutcome:
        if result["type"] == "succeeded":
            # A response that cannot be read fails the download, which is then tried again.
            MESSAGES.read(result["message"])
            return dict(result["message"])
        if result["type"] == "expired":
            return Transient("the batch expired before this request's turn")
        if result["type"] == "canceled":
            return CallError("the batch was cancelled")
        return self._client.server.reported_fault(result["error"].get("error") or result["error"])

    async def _batch(self, request: Callable[[], Awaitable[Any]], absent: str) -> RemoteBatch:
        async def read() -> RemoteBatch:
            return _remote(await request())

        return await self._once(read, absent)

    async def _once(self, request: Callable[[], Awaitable[T]], absent: str) -> T:
        import anthropic

        async def found() -> T:
            try:
                return await request()
            except anthropic.NotFoundError:
                raise Fatal(absent) from None
            except (AttributeError, TypeError, ValueError):
                # The SDK hands on whatever came with status 200, such as a proxy's login page.
                raise Transient("the reply is not that of Message Batches; check the base URL") from None

        return await self._client.guarded(found())

    async def _retried(self, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            return await self._client.retrier.run(attempt)
        except CallError as error:
            raise Fatal(f"Message Batches failed: {error.cause}. Run again to go on.") from None


def _remote(batch: Any) -> RemoteBatch:
    size = sum(batch.request_counts.to_dict().values())
    return RemoteBatch(batch.id, size, batch.results_url if batch.processing_status == "ended" else None)
