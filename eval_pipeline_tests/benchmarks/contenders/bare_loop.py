"""The SDK and nothing else, on its default back end or on aiohttp. It stores and grades nothing."""

import asyncio
import sys

import anthropic


async def main(cases, concurrency, back_end):
    http = anthropic.DefaultAioHttpClient() if back_end == "aiohttp" else None
    client, slots = anthropic.AsyncAnthropic(http_client=http), asyncio.Semaphore(concurrency)

    async def call(n):
        async with slots:
            message = {"role": "user", "content": f"message {n}"}
            await client.messages.create(model="claude-haiku-4-5", max_tokens=50, messages=[message])

    endings = await asyncio.gather(*map(call, range(cases)), return_exceptions=True)
    await client.close()
    print(endings.count(None))


asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]))
