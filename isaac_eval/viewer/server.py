"""viser's server, kept private. All use of viser's internals is here; setup.py pins its version."""

from __future__ import annotations

import contextlib
import io
import ipaddress
import logging
import socket
from http import HTTPStatus
from typing import Any, Callable, Iterator

import viser
import websockets.asyncio.server
from viser._messages import RunJavascriptMessage
from websockets.http11 import Request, Response

from isaac_eval.errors import UsageError
from isaac_eval.viewer.access import refusal

log = logging.getLogger(__name__)

_PORTS_TRIED = 200
ALIVE_PATH = "alive"  # which a page without a connection asks for, to learn that the viewer is back


class Server(viser.ViserServer):
    """The viewer's server. It takes the next free port if `port` is taken, and any free one for port 0."""

    def __init__(self, host: str, port: int) -> None:
        family, address = _resolve(host)
        with contextlib.redirect_stdout(io.StringIO()), _screening_requests(host):  # the first hides its banner
            super().__init__(address, _free_port(family, address, port), verbose=False)
        parsed = ipaddress.ip_address(address.partition("%")[0])
        name = socket.gethostname() if parsed.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self.get_port()}"
        if not parsed.is_loopback:
            log.warning(
                "viewer.host=%s opens the viewer to the network, and it has no password. "
                "It is safer to leave that out and forward the port: ssh -L %d:127.0.0.1:%d SERVER",
                *(host, self.get_port(), self.get_port()),
            )

    def request_share_url(self, verbose: bool = True) -> None:
        """Does nothing. viser's own opens a public tunnel, which a page can ask for though the button is hidden."""

    @property
    def has_visitors(self) -> bool:
        """Whether a browser is connected. `get_clients` leaves one out until it has sent its camera."""
        return bool(self._websock_server._live_connections)

    def on_coming_or_going(self, callback: Callable[[], None]) -> None:
        """Calls this whenever a browser connects or leaves."""
        self._websock_server.on_client_connect(lambda _connection: callback())
        self._websock_server.on_client_disconnect(lambda _connection: callback())

    def run_script(self, source: str) -> None:
        """Runs this JavaScript in every page that is open, or opens later."""
        self._websock_server.queue_message(RunJavascriptMessage(source))

    def stop(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            super().stop()


@contextlib.contextmanager
def _screening_requests(served_as: str) -> Iterator[None]:
    """A server that viser starts in this block answers only what access.py allows. viser has no hook for that."""
    serve = websockets.asyncio.server.serve

    def screened_serve(*arguments: Any, process_request: Callable[..., Response | None], **options: Any) -> Any:
        def screen(connection: websockets.asyncio.server.ServerConnection, request: Request) -> Response | None:
            headers = request.headers
            if reason := refusal(request.path, headers.get_all("Host"), headers.get_all("Origin"), served_as):
                return connection.respond(HTTPStatus.FORBIDDEN, f"{reason}\n")
            if request.path == f"/{ALIVE_PATH}":
                return connection.respond(HTTPStatus.OK, "")
            return process_request(connection, request)

        return serve(*arguments, process_request=screen, **options)

    websockets.asyncio.server.serve = screened_serve  # type: ignore[misc, assignment]
    try:
        yield
    finally:
        websockets.asyncio.server.serve = serve  # type: ignore[misc]


def _resolve(host: str) -> tuple[socket.AddressFamily, str]:
    try:
        found = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        with socket.socket(family) as probe:
            probe.bind(address)
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"Cannot serve the viewer on viewer.host={host}: {error}. Give an address of this machine, or leave it out."
        ) from None
    return family, str(address[0])


def _free_port(family: socket.AddressFamily, address: str, first: int) -> int:
    """The first free port from `first` on. viser looks for one too, but hangs if it finds none."""
    for port in range(first, min(first + _PORTS_TRIED, 2**16)):
        with socket.socket(family) as probe, contextlib.suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((address, port))
            return port
    raise UsageError(f"No port from viewer.port={first} on can be used. Choose another, or 0 for any free one.")
