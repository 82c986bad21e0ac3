"""Takes one queue message to its end: deleted, put back for later, or poisoned."""

import asyncio
import base64
import logging
import math
from contextlib import suppress
from dataclasses import dataclass

from azure.core.exceptions import AzureError, ResourceExistsError
from azure.storage.queue import QueueMessage
from azure.storage.queue.aio import QueueClient

from .config import QueueOptions
from .envelopes import queue_envelope
from .functions import QueueFunction
from .invoker import Invoker

log = logging.getLogger(__name__)

LEASE_SECONDS = 600


@dataclass(frozen=True)
class Delivery:
    function: QueueFunction
    options: QueueOptions
    invoker: Invoker
    queue: QueueClient
    poison: QueueClient

    async def run(self, message: QueueMessage) -> None:
        try:
            await self._deliver(message)
        except AzureError as error:
            log.error("message %s stays leased: %s", message.id, error)

    async def _deliver(self, message: QueueMessage) -> None:
        tries_left = self.options.max_dequeue_count - (message.dequeue_count or 0)
        body = self._decode(message.content or "")
        if body is None:
            await self._poison(message, "it is not base64")
        elif tries_left < 0:
            await self._poison(message, "its tries were already spent")
        elif await self._invoke_under_lease(message, body):
            await self.queue.delete_message(message)
        elif tries_left == 0:
            await self._poison(message, "its last try failed")
        else:
            await self._hide(message, math.ceil(self.options.retry_delay))

    def _decode(self, text: str) -> bytes | None:
        try:
            return base64.b64decode(text, validate=True) if self.options.base64 else text.encode()
        except ValueError:
            return None

    async def _invoke_under_lease(self, message: QueueMessage, body: bytes) -> bool:
        envelope = queue_envelope(self.function, message, body)
        invocation = asyncio.create_task(self.invoker.invoke(self.function.name, envelope))
        try:
            while True:
                await asyncio.wait([invocation], timeout=LEASE_SECONDS / 2)
                if invocation.done():
                    return invocation.result()
                await self._hide(message, LEASE_SECONDS)
        finally:
            invocation.cancel()

    async def _hide(self, message: QueueMessage, seconds: int) -> None:
        updated = await self.queue.update_message(message, visibility_timeout=seconds)
        message.pop_receipt = updated.pop_receipt

    async def _poison(self, message: QueueMessage, reason: str) -> None:
        with suppress(ResourceExistsError):
            await self.poison.create_queue()
        await self.poison.send_message(message.content or "")
        await self.queue.delete_message(message)
        log.warning("message %s moved to %s: %s", message.id, self.poison.queue_name, reason)
