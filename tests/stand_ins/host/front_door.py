"""The host's own HTTP server: routing, keys and the admin call."""

from aiohttp import web

from .envelopes import timer_envelope
from .functions import Function, HttpFunction, TimerFunction
from .invoker import Invoker
from .proxy import Proxy


class FrontDoor:
    def __init__(
        self, functions: list[Function], proxy: Proxy, invoker: Invoker, function_key: str | None
    ) -> None:
        http = (function for function in functions if isinstance(function, HttpFunction))
        self._http = sorted(http, key=lambda function: function.route)
        self._timers = {
            function.name.lower(): function
            for function in functions
            if isinstance(function, TimerFunction)
        }
        self._proxy = proxy
        self._invoker = invoker
        self._function_key = function_key

    def application(self) -> web.Application:
        # A compressed upload has to reach the handler as it was sent.
        application = web.Application(handler_args={"auto_decompress": False})
        application.router.add_post("/admin/functions/{name}", self._fire_timer)
        application.router.add_route("*", r"/{path:[\s\S]*}", self._dispatch)
        return application

    async def _fire_timer(self, request: web.Request) -> web.Response:
        """Needs no key, as under `func start`."""
        timer = self._timers.get(request.match_info["name"].lower())
        if timer is None:
            return web.Response(status=404)
        succeeded = await self._invoker.invoke(timer.name, timer_envelope(timer))
        return web.Response(status=202 if succeeded else 500)

    async def _dispatch(self, request: web.Request) -> web.StreamResponse:
        function = next((each for each in self._http if _serves(each, request)), None)
        if function is None:
            return web.Response(status=404)
        if not self._admits(function, request):
            return web.Response(status=401)
        return await self._proxy.forward(request)

    def _admits(self, function: HttpFunction, request: web.Request) -> bool:
        """There is no master key here, so the `admin` level admits nobody."""
        if function.auth_level == "anonymous":
            return True
        key = request.headers.get("x-functions-key") or request.query.get("code")
        return function.auth_level == "function" and key is not None and key == self._function_key


def _serves(function: HttpFunction, request: web.Request) -> bool:
    takes_method = not function.methods or request.method in function.methods
    return takes_method and function.route.matches(request.raw_path.partition("?")[0])
