"""viser's server, kept private. All use of viser's internals is here; setup.py pins its version."""

from __future__ import annotations

import contextlib
import io
import ipaddress
import logging
import socket
from typing import Callable

import viser
from viser._messages import RunJavascriptMessage

from isaac_eval.errors import UsageError

log = logging.getLogger(__name__)

_PORTS_TRIED = 200


class Server(viser.ViserServer):
    def __init__(self, host: str, port: int) -> None:
        """Takes the next free port if that one is taken, and any free one for port 0."""
        family, address = _resolve(host)
        with contextlib.redirect_stdout(io.StringIO()):  # its banner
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
        """Hiding the share button leaves its request's handler, which calls this to open a public tunnel."""

    @property
    def has_visitors(self) -> bool:
        """`get_clients` leaves out a client until it has sent its camera."""
        return bool(self._websock_server._live_connections)

    def on_coming_or_going(self, callback: Callable[[], None]) -> None:
        self._websock_server.on_client_connect(lambda _connection: callback())
        self._websock_server.on_client_disconnect(lambda _connection: callback())

    def run_script(self, source: str) -> None:
        """In every page, now and when it opens."""
        self._websock_server.queue_message(RunJavascriptMessage(source))

    def stop(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            super().stop()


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
    """viser looks for one too, but hangs if it finds none."""
    for port in range(first, min(first + _PORTS_TRIED, 2**16)):
        with socket.socket(family) as probe, contextlib.suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((address, port))
            return port
    raise UsageError(f"No port from viewer.port={first} on can be used. Choose another, or 0 for any free one.")
