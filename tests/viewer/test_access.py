"""The viewer answers its own page, however that was reached, and no other site. Every request goes to loopback."""

import socket

import pytest
import viser

from isaac_eval.viewer.server import Server

UPGRADE = (
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
    f"Sec-WebSocket-Protocol: viser-v{viser.__version__}",
)


@pytest.fixture(scope="module")
def ask():
    """Gives the status of the answer to a request with these headers."""
    server = Server("127.0.0.1", 0)

    def status_of(host, origin=None, *more, path="/"):
        lines = [f"GET {path} HTTP/1.1", f"Host: {host}", *([f"Origin: {origin}"] if origin else []), *more]
        with socket.create_connection(("127.0.0.1", server.get_port())) as connection:
            connection.sendall("\r\n".join([*lines, "", ""]).encode())
            with connection.makefile("rb") as answer:
                return int(answer.readline().split()[1])

    yield status_of
    server.stop()


@pytest.mark.parametrize(
    "origin", ["https://other.example", "http://localhost:8080.other.example", "http://localhost:3000", "null"]
)
def test_a_websocket_from_another_sites_page_is_refused(ask, origin):
    assert ask("localhost:8080", origin, *UPGRADE) == 403


@pytest.mark.parametrize("host", ["other.example:8080", "localhost.other.example", "127.0.0.1.other.example", "[", ""])
def test_a_name_that_another_site_points_at_this_machine_is_refused(ask, host):
    assert ask(host, f"http://{host}", *UPGRADE) == 403
    assert ask(host) == 403


@pytest.mark.parametrize("query", ["websocket=ws://other.example", "a=1&%77ebsocket=x", "playbackPath=data:,x"])
def test_the_page_cannot_be_pointed_at_another_server(ask, query):
    assert ask("localhost:8080", path=f"/?{query}") == 403


@pytest.mark.parametrize(
    "host", ["127.0.0.1:8080", "localhost:9999", "localhost", "[::1]:8080", "192.0.2.7:8080", socket.gethostname()]
)
def test_its_own_page_is_served_through_a_forwarded_port_by_address_and_by_the_machines_name(ask, host):
    assert ask(host, f"http://{host}", *UPGRADE) == 101
    assert ask(host, path="/?fixedDpr=1") == 200


def test_a_notebook_may_frame_the_page_and_a_proxy_that_the_user_names_may_pass_it_on(ask, monkeypatch):
    assert ask("localhost:8080", None, "Referer: http://localhost:8888/lab", "Sec-Fetch-Dest: iframe") == 200
    monkeypatch.setenv("ISAAC_EVAL_VIEWER_HOSTS", "notes.example, Hub.example")
    assert ask("hub.example", "https://hub.example", *UPGRADE) == 101
    assert ask("localhost:8080", "https://hub.example", *UPGRADE) == 101
    assert ask("hub.example", "https://other.example", *UPGRADE) == 403
