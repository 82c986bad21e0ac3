"""What a test can set and read for one index name, through `/_control/NAME`.

    failItems: n              the next n pushed items answer 503
    failRequests: n, status   the next n requests answer `status` (503 unless given)
    refuseContaining: text    items with this text in any string answer 400; null ends it
    holdNextPushMs: n         the next push gets no answer and lands n ms later
    down: bool                every request answers 503
    delayMs: n                until queries see a write, including those already waiting

`requests` counts refused requests too; `log` holds only accepted ones.
"""

from collections import deque

from .errors import ServiceError, bad_request
from .messages import JsonObject, Request

_LOG_LENGTH = 50
_MAX_LOGGED_BODY_BYTES = 100_000
_SETTING_TYPES: dict[str, tuple[type, ...]] = {
    "failItems": (int,),
    "failRequests": (int,),
    "status": (int,),
    "refuseContaining": (str, type(None)),
    "holdNextPushMs": (int,),
    "down": (bool,),
    "delayMs": (int,),
}


class Control:
    def __init__(self, delay_ms: int) -> None:
        self.delay_ms = delay_ms
        self.refuse_containing: str | None = None
        self.items_written = 0
        self._fail_items = 0
        self._fail_requests = 0
        self._failure_status = 503
        self._hold_next_push_ms: int | None = None
        self._down = False
        self._requests = 0
        self._log: deque[JsonObject] = deque(maxlen=_LOG_LENGTH)

    def configure(self, settings: JsonObject) -> None:
        for name, value in settings.items():
            if type(value) not in _SETTING_TYPES.get(name, ()):
                raise bad_request(f"'{name}' is not a control setting, or has the wrong type.")
        if "failRequests" in settings:
            self._fail_requests = settings["failRequests"]
            self._failure_status = settings.get("status", 503)
        self._fail_items = settings.get("failItems", self._fail_items)
        self.refuse_containing = settings.get("refuseContaining", self.refuse_containing)
        self._hold_next_push_ms = settings.get("holdNextPushMs", self._hold_next_push_ms)
        self._down = settings.get("down", self._down)
        self.delay_ms = settings.get("delayMs", self.delay_ms)

    def report(self) -> JsonObject:
        return {
            "requests": self._requests,
            "itemsWritten": self.items_written,
            "log": list(self._log),
        }

    def admit_request(self) -> None:
        self._requests += 1
        if self._down:
            raise ServiceError(503, "", "The service is unavailable.")
        if self._fail_requests > 0:
            self._fail_requests -= 1
            raise ServiceError(self._failure_status, "", "The request could not be served.")

    def take_item_failure(self) -> bool:
        if self._fail_items <= 0:
            return False
        self._fail_items -= 1
        return True

    def take_hold_ms(self) -> int | None:
        hold_ms, self._hold_next_push_ms = self._hold_next_push_ms, None
        return hold_ms

    def record(self, request: Request) -> None:
        keeps_body = request.method in ("POST", "PUT") and (
            len(request.body) <= _MAX_LOGGED_BODY_BYTES
        )
        self._log.append(
            {
                "method": request.method,
                "path": request.path,
                "query": request.query,
                "contentType": request.headers.get("content-type"),
                "body": request.json if keeps_body else None,
            }
        )
