"""A fan-out as one would write it on Temporal alone: an activity for each item. Run as a worker."""

import asyncio
import sys
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

_QUEUE = "plain"
_WINDOW_ITEMS = 256  # As in Corbie. The worker has a slot for each.
_POLLS = 16


@activity.defn
async def double(item: int) -> int:
    return item * 2


@workflow.defn(sandboxed=False)
class FanOut:
    """One history holds some 8,000 items."""

    @workflow.run
    async def run(self, count: int) -> int:
        window = asyncio.Semaphore(_WINDOW_ITEMS)

        async def one(item: int) -> int:
            async with window:
                return await workflow.execute_activity(
                    double, item, start_to_close_timeout=timedelta(minutes=5)
                )

        return sum(await asyncio.gather(*map(one, range(count))))


def fan_out(address: str, count: int) -> int:
    """The sum of the results."""

    async def execute() -> int:
        client, id = await Client.connect(address), str(uuid.uuid4())
        return await client.execute_workflow(FanOut.run, count, id=id, task_queue=_QUEUE)

    return asyncio.run(execute())


async def _work(address: str) -> None:
    await Worker(
        await Client.connect(address),
        task_queue=_QUEUE,
        workflows=[FanOut],
        activities=[double],
        max_concurrent_activities=_WINDOW_ITEMS,
        max_concurrent_activity_task_polls=_POLLS,
    ).run()


if __name__ == "__main__":
    asyncio.run(_work(sys.argv[1]))
