"""The console's HTTP server, which starts and stops together with the follower."""

import asyncio
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, unquote_plus

from aiohttp import web

from ranwatch.console import feedback, pages, regimes, rendering, store
from ranwatch.console.follower import Follower
from ranwatch.console.guard import HEADERS, Guard
from ranwatch.console.pages import BadRequest, Page, View
from ranwatch.console.queries import Queries, Search, SearchHit
from ranwatch.errors import BrokerError, RanwatchError
from ranwatch.kafka.action_log import write_actions
from ranwatch.settings import ConsoleSettings, KafkaSettings

log = logging.getLogger(__name__)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_STATIC = Path(__file__).with_name("static")
_API_ROWS = 1000  # read at a time
_FORM_BYTES = 2**16
_STOP_SECONDS = 3


class PortError(RanwatchError):
    """The console cannot listen where it was told to."""


class ConsoleApp:
    def __init__(
        self, kafka: KafkaSettings, settings: ConsoleSettings, path: Path, follower: Follower
    ) -> None:
        self._kafka, self._settings, self._path, self._follower = kafka, settings, path, follower
        self._guard = Guard(settings)
        # Pages have threads of their own, so that a wait for Kafka holds none of them up.
        self._pool = ThreadPoolExecutor(2, "console-page")
        self._one_action = asyncio.Lock()

    def application(self) -> web.Application:
        @web.middleware
        async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.path != "/healthz" and (
                refusal := self._guard.check(request.method, request.headers)
            ):
                login = {"WWW-Authenticate": 'Basic realm="ranwatch", charset="UTF-8"'}
                headers = login if refusal.status == 401 else {}
                return web.Response(status=refusal.status, text=refusal.text, headers=headers)
            return await handler(request)

        async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(HEADERS)

        app = web.Application(middlewares=[guarded], client_max_size=_FORM_BYTES)
        app.on_response_prepare.append(add_headers)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/api/incidents", self._api)
        app.router.add_post("/actions", self._act)
        app.router.add_static("/static", _STATIC)
        app.router.add_get(r"/{path:[\s\S]*}", self._page)
        return app

    async def _health(self, _: web.Request) -> web.Response:
        """Passes even while Kafka is unreachable, since a restart would not help."""
        return web.Response(text="ok\n")

    @contextmanager
    def _view(self) -> Iterator[View]:
        status = self._follower.status  # first, so that the store is at least as new as it says
        with closing(store.connect(self._path)) as database:
            database.execute("BEGIN")
            yield View(Queries(database), status, self._follower.actions(), self._kafka)

    async def _respond(self, make: Callable[[View], Page]) -> web.Response:
        def respond() -> web.Response:
            with self._view() as view:
                try:
                    page = make(view)
                except BadRequest as error:
                    page = _failure("This address cannot be used", error, 400)
                text = rendering.html(page, view)
            return web.Response(text=text, status=page.status, content_type="text/html")

        return await asyncio.wrap_future(self._pool.submit(respond))

    async def _page(self, request: web.Request) -> web.Response:
        return await self._respond(
            lambda view: self._route(view, request.rel_url.raw_path, request.query)
        )

    def _route(self, view: View, path: str, query: Mapping[str, str]) -> Page:
        folder, _, quoted = path[1:].partition("/")
        name = unquote(quoted) or query.get("name", "")
        match folder:
            case "incidents" if name:
                return pages.incident(view, name, self._settings.model)
            case "incidents":
                return pages.search(view, query)
            case "cells" if name:
                spaced = unquote_plus(quoted)  # Prometheus writes a space as a plus sign
                return pages.cell(view, spaced if spaced in view.states else name, query)
            case "" | "cells":
                return pages.network(view, query)
            case "actions":
                return pages.given_actions(view)
        return _failure("There is no such page", "Check the address.", 404)

    async def _api(self, request: web.Request) -> web.StreamResponse:
        try:
            search = pages.parse_search(request.query, scope="all")
        except BadRequest as error:
            return web.json_response({"error": str(error)}, status=400)

        def read(search: Search) -> list[SearchHit]:
            with closing(store.connect(self._path)) as database:
                return Queries(database).search(search, _API_ROWS)

        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        if request.method == "HEAD":
            return response
        with suppress(ConnectionError):  # the client has seen enough
            await response.write(b"[")
            separator = b""
            while found := await asyncio.wrap_future(self._pool.submit(read, search)):
                await response.write(separator + b",\n".join(it.message for it in found))
                search, separator = search._replace(before=found[-1][:2]), b",\n"
            await response.write(b"]\n")
        return response

    async def _act(self, request: web.Request) -> web.Response:
        try:
            sent = await request.post()
        except (ValueError, LookupError):
            raise web.HTTPBadRequest(text="The form cannot be read.") from None
        # Names are in the address, since a browser would change the line ends of a form's field.
        form = {name: it for name, it in sent.items() if isinstance(it, str)} | {**request.query}

        def act() -> None:
            with self._view() as view:
                action = feedback.action_of(view, form)
            if action:
                write_actions(self._kafka, [action])
                self._follower.note_given(action)

        try:
            async with self._one_action:
                await asyncio.to_thread(act)
        except BrokerError as error:
            failure = _failure("Kafka did not confirm the action", error, 503)
        except RanwatchError as error:
            failure = _failure("Nothing was changed", error, 400)
        else:
            raise web.HTTPSeeOther(_page_of(form))
        return await self._respond(lambda _: failure)


def _failure(title: str, text: object, status: int) -> Page:
    return Page("failure.html", {"title": title, "text": str(text)}, status)


def _page_of(form: Mapping[str, str]) -> str:
    """The page that a form was on."""
    if "incident" in form:
        return rendering.path("incidents", form["incident"]) + "#respond"
    if "cell" in form:
        return rendering.path("cells", form["cell"]) + "#respond"
    return "/actions"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise PortError(
            f"Cannot serve the console on {host}:{port}: {error.strerror}. "
            "Give another --host or --port."
        ) from error


async def _serve(app: web.Application, listener: socket.socket, stop: threading.Event) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    while not stop.is_set():
        await asyncio.sleep(0.1)
    await runner.cleanup()


@contextmanager
def serving(
    kafka: KafkaSettings, settings: ConsoleSettings, stop: threading.Event
) -> Iterator[str]:
    """Runs the console while the block lasts, and gives its address. A failure sets `stop`."""
    path = settings.store or store.default_path(kafka)
    follower = Follower(kafka, path)
    app = ConsoleApp(kafka, settings, path, follower).application()
    if settings.model:
        regimes.descriptions(settings.model)
    failures: list[Exception] = []

    def start(work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except Exception as error:
                failures.append(error)
                stop.set()

        thread = threading.Thread(target=run, name="console", daemon=True)
        thread.start()
        return thread

    with _listen(settings.host, settings.port) as listener, store.owning(path):
        host, port = listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        threads = [
            start(lambda: follower.run(stop)),
            start(lambda: asyncio.run(_serve(app, listener, stop))),
        ]
        try:
            yield address
        finally:
            stop.set()
            for thread in threads:
                thread.join(_STOP_SECONDS)
    if failures:
        raise failures[0]
