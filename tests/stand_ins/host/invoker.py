"""Posts envelopes to the handler."""

import json
import logging
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass

from .envelopes import Envelope, read_reply
from .errors import InvocationError
from .handler_process import HandlerProcess

log = logging.getLogger(__name__)

HOST_VERSION = "4.1037.0.0"


def invocation_headers(invocation_id: str) -> dict[str, str]:
    return {
        "X-Azure-Functions-InvocationId": invocation_id,
        "X-Azure-Functions-HostVersion": HOST_VERSION,
    }


@dataclass(frozen=True)
class Invoker:
    handler: HandlerProcess

    async def invoke(self, function_name: str, envelope: Envelope) -> bool:
        """Logs the outcome, and returns whether the invocation succeeded."""
        invocation_id = str(uuid.uuid4())
        try:
            logs = await self._post(function_name, envelope, invocation_id)
        except InvocationError as error:
            log.error("function %s failed (%s): %s", function_name, invocation_id, error)
            return False
        for line in logs:
            log.info("function %s logged (%s): %s", function_name, invocation_id, line)
        log.info("function %s succeeded (%s)", function_name, invocation_id)
        return True

    async def _post(self, function_name: str, envelope: Envelope, invocation_id: str) -> list[str]:
        headers = {
            **invocation_headers(invocation_id),
            "Content-Type": "application/json; charset=utf-8",
            "User-Agent": f"Azure-Functions-Host/{HOST_VERSION}",
        }
        body = _chunked(envelope)
        async with (
            self.handler.invocation(),
            await self.handler.send("POST", f"/{function_name}", headers, body) as reply,
        ):
            return read_reply(reply.status, reply.content_type, await reply.read())


async def _chunked(envelope: Envelope) -> AsyncIterator[bytes]:
    """The host promises no Content-Length, so none is sent."""
    yield json.dumps(envelope, separators=(",", ":")).encode()
