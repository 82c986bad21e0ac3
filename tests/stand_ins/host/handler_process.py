"""The custom handler's process: start, ready check, restart and kill."""

import asyncio
import ctypes
import logging
import math
import os
import signal
import socket
import time
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import aiohttp
from yarl import URL

from .errors import HostError, InvocationError
from .settings import Settings

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
READY_POLL_SECONDS = 0.025
READY_LIMIT_SECONDS = 30
PLANNED_RESTART_CODE = 200
MAX_FAILURES = 3
FAILURE_MEMORY_SECONDS = 30 * 60
CONNECT_TRIES = 10
PR_SET_PDEATHSIG = 1

Body = bytes | AsyncIterator[bytes] | None


class HandlerProcess:
    def __init__(
        self,
        command: list[str],
        app: Path,
        settings: Settings,
        session: aiohttp.ClientSession,
        function_timeout: float,
    ) -> None:
        self._command = command
        self._app = app
        self._settings = settings
        self._session = session
        self._function_timeout = function_timeout
        self._reservation = _reserve_port()
        self._port: int = self._reservation.getsockname()[1]
        self._process: asyncio.subprocess.Process | None = None
        self._origin = f"http://{LOOPBACK}:{self._port}"
        self.ready = asyncio.Event()

    async def supervise(self) -> None:
        """Keeps the handler running as the host would. Cancelling this kills the handler."""
        failures, last_failure = 0, -math.inf
        while (code := await self._run_once()) != 0:
            log.error("handler exited with code %d", code)
            if code == PLANNED_RESTART_CODE:
                continue
            now = time.monotonic()
            failures = failures + 1 if now - last_failure <= FAILURE_MEMORY_SECONDS else 1
            last_failure = now
            if failures == MAX_FAILURES:
                raise HostError(f"the handler failed {MAX_FAILURES} times")
        # The real host would linger with nothing behind it, which only makes a test wait.
        raise HostError("the handler exited with code 0, after which it is never restarted")

    @asynccontextmanager
    async def invocation(self) -> AsyncIterator[None]:
        """Waits out a restart. One invocation that outlasts functionTimeout kills the handler."""
        await self.ready.wait()
        try:
            async with asyncio.timeout(self._function_timeout):
                yield
        except aiohttp.ClientError as error:
            raise InvocationError(f"no complete answer from the handler: {error!r}") from error
        except TimeoutError as error:
            self._kill()
            raise InvocationError("functionTimeout passed, so the handler is killed") from error

    async def send(
        self, method: str, raw_target: str, headers: Mapping[str, str], body: Body
    ) -> aiohttp.ClientResponse:
        """Tries again when refused: the handler may have died without that being noticed yet."""
        url = URL(self._origin + raw_target, encoded=True)
        request = partial(
            self._session.request, method, url, headers=headers, data=body, allow_redirects=False
        )
        for _ in range(CONNECT_TRIES - 1):
            with suppress(aiohttp.ClientConnectorError):
                return await request()
            await asyncio.sleep(READY_POLL_SECONDS)
            await self.ready.wait()
        return await request()

    async def _run_once(self) -> int:
        process = self._process = await self._spawn()
        log.info("handler started with pid %d", process.pid)
        try:
            async with asyncio.timeout(READY_LIMIT_SECONDS):
                while process.returncode is None and not await self._answers():
                    await asyncio.sleep(READY_POLL_SECONDS)
            if process.returncode is None:
                self.ready.set()
            await process.wait()
        except TimeoutError:
            log.error("handler was not ready within %d s", READY_LIMIT_SECONDS)
        finally:
            self._kill()
            code = await process.wait()
        return code

    async def _spawn(self) -> asyncio.subprocess.Process:
        worker_id = str(uuid.uuid4())
        environment = {
            **self._settings.values,
            "FUNCTIONS_APP_ROOT_PATH": str(self._app),
            "FUNCTIONS_CUSTOMHANDLER_PORT": str(self._port),
            "FUNCTIONS_CUSTOMHANDLER_WORKER_ID": worker_id,
            "FUNCTIONS_HTTPWORKER_PORT": str(self._port),
            "FUNCTIONS_HTTPWORKER_ID": worker_id,
        }
        try:
            return await asyncio.create_subprocess_exec(
                *self._command,
                cwd=self._app,
                env=environment,
                stdin=asyncio.subprocess.DEVNULL,
                # A terminal's Ctrl-C must not give the handler a warning the host never gives.
                process_group=0,
                preexec_fn=partial(_die_with, os.getpid(), ctypes.CDLL(None)),
            )
        except OSError as error:
            raise HostError(f"cannot start the handler: {error}") from error

    async def _answers(self) -> bool:
        try:
            async with self._session.get(self._origin, allow_redirects=False):
                return True
        except aiohttp.ClientError:
            return False

    def _kill(self) -> None:
        self.ready.clear()
        if self._process is not None and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)


def _reserve_port() -> socket.socket:
    """Binds without listening, so that parallel tests are not handed the same port.

    The handler can still bind it, because Rust's listeners set SO_REUSEADDR too.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((LOOPBACK, 0))
    return reservation


def _die_with(parent: int, libc: ctypes.CDLL) -> None:
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    # No signal comes for a parent that died before the call.
    if os.getppid() != parent:
        os._exit(1)
