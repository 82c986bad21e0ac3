"""Polls a storage queue, and starts deliveries a batch at a time."""

import asyncio
import logging

from azure.core.exceptions import AzureError, HttpResponseError, ResourceNotFoundError
from azure.storage.queue import QueueMessage
from azure.storage.queue.aio import QueueClient, QueueServiceClient

from .config import QueueOptions
from .errors import HostError
from .functions import QueueFunction
from .invoker import Invoker
from .queue_delivery import LEASE_SECONDS, Delivery

log = logging.getLogger(__name__)

MIN_POLLING_SECONDS = 0.1


async def pump_queue(function: QueueFunction, options: QueueOptions, invoker: Invoker) -> None:
    try:
        # The polling loop is the retry. The SDK's own would pause for many seconds.
        service = QueueServiceClient.from_connection_string(
            function.connection_string, retry_total=0
        )
    except ValueError as error:
        log.error("function %s is left off: %s", function.name, error)
        return
    queue = service.get_queue_client(function.queue)
    poison = service.get_queue_client(f"{function.queue}-poison")
    delivery = Delivery(function, options, invoker, queue, poison)
    running: set[asyncio.Task[None]] = set()
    pause = MIN_POLLING_SECONDS
    async with service, asyncio.TaskGroup() as deliveries:
        while True:
            messages = await _receive(queue, options.batch_size)
            if not messages:
                await asyncio.sleep(pause)
                pause = min(pause * 2, options.max_polling_interval)
                continue
            pause = MIN_POLLING_SECONDS
            running |= {deliveries.create_task(delivery.run(message)) for message in messages}
            while len(running) > options.new_batch_threshold:
                _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)


async def _receive(queue: QueueClient, count: int) -> list[QueueMessage]:
    pages = queue.receive_messages(
        messages_per_page=count, visibility_timeout=LEASE_SECONDS
    ).by_page()
    try:
        async for page in pages:
            return [message async for message in page]
    except ResourceNotFoundError:
        pass  # The host waits for a missing queue and never creates it.
    except AzureError as error:
        if isinstance(error, HttpResponseError) and (error.status_code or 500) < 500:
            raise HostError(f"queue {queue.queue_name} refused a poll: {error.reason}") from error
        log.warning("queue %s could not be polled: %s", queue.queue_name, error)
    return []
