"""Passes one HTTP request to the handler and streams its answer back."""

import logging
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy

from .errors import InvocationError
from .handler_process import Body, HandlerProcess
from .invoker import invocation_headers

log = logging.getLogger(__name__)

PER_HOP_HEADERS = frozenset(
    {"connection", "expect", "host", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
)


@dataclass
class Upload:
    """A request body, held to the host's size limit."""

    request: web.Request
    limit: int
    too_large: bool = False

    async def body(self) -> Body:
        """The host reads a body of known length whole. Only a chunked one streams."""
        if not self.request.body_exists:
            return None
        if self.request.content_length is None:
            return self._chunks()
        if self.request.content_length > self.limit:
            raise web.HTTPRequestEntityTooLarge(self.limit, self.request.content_length)
        return await self.request.content.read()

    async def _chunks(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self.request.content.iter_any():
            size += len(chunk)
            if size > self.limit:
                self.too_large = True
                raise ConnectionAbortedError("the upload passed the size limit")
            yield chunk


@dataclass(frozen=True)
class Proxy:
    handler: HandlerProcess
    body_limit: int

    async def forward(self, request: web.Request) -> web.StreamResponse:
        upload = Upload(request, self.body_limit)
        body = await upload.body()
        headers = _forwarded_headers(request)
        response = web.StreamResponse()
        try:
            async with (
                self.handler.invocation(),
                await self.handler.send(request.method, request.raw_path, headers, body) as reply,
            ):
                response.set_status(reply.status)
                response.headers.extend(_end_to_end(reply.headers))
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
        except InvocationError as error:
            log.error("%s %s failed: %s", request.method, request.rel_url.raw_path, error)
            if not response.prepared:
                return web.Response(status=413 if upload.too_large else 500)
            # The status has gone out, so only a broken connection can tell the caller.
            if request.transport is not None:
                request.transport.abort()
        return response


def _forwarded_headers(request: web.Request) -> CIMultiDict[str]:
    invocation_id = str(uuid.uuid4())
    headers = _end_to_end(request.headers)
    headers.update(
        {
            **invocation_headers(invocation_id),
            "x-ms-invocation-id": invocation_id,
            "X-Forwarded-For": request.remote or "",
            "X-Forwarded-Host": request.host,
            "X-Forwarded-Proto": request.scheme,
        }
    )
    return headers


def _end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, value) for name, value in headers.items() if name.lower() not in PER_HOP_HEADERS
    )
