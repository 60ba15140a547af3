"""The SDK with its defaults and nothing else: it stores and grades nothing."""

import asyncio
import sys

import anthropic


async def main(cases, concurrency):
    client, slots = anthropic.AsyncAnthropic(), asyncio.Semaphore(concurrency)

    async def call(n):
        async with slots:
            message = {"role": "user", "content": f"message {n}"}
            await client.messages.create(model="claude-haiku-4-5", max_tokens=50, messages=[message])

    endings = await asyncio.gather(*map(call, range(cases)), return_exceptions=True)
    print(endings.count(None))


asyncio.run(main(*map(int, sys.argv[1:])))
