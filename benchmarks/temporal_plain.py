"""A fan-out as one would write it on Temporal alone: an activity for each item. Run as a worker."""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

QUEUE = "plain"
_WINDOW_ITEMS = 256  # As in Corbie.
_EXECUTION_ITEMS = 2000  # Keeps the history well inside Temporal's limit.


@activity.defn
async def double(item: int) -> int:
    return item * 2


@workflow.defn(sandboxed=False)
class FanOut:
    @workflow.run
    async def run(self, first: int, count: int, total: int) -> int:
        window = asyncio.Semaphore(_WINDOW_ITEMS)

        async def one(item: int) -> int:
            async with window:
                return await workflow.execute_activity(
                    double, item, start_to_close_timeout=timedelta(minutes=5)
                )

        end = min(first + _EXECUTION_ITEMS, count)
        total += sum(await asyncio.gather(*map(one, range(first, end))))
        if end < count:
            workflow.continue_as_new(args=[end, count, total])
        return total


async def _work(address: str) -> None:
    client = await Client.connect(address)
    await Worker(client, task_queue=QUEUE, workflows=[FanOut], activities=[double]).run()


if __name__ == "__main__":
    asyncio.run(_work(sys.argv[1]))
