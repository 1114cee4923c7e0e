"""A client of the viewer that draws nothing: for benchmarks, and for tests that need no browser."""

from __future__ import annotations

import contextlib
import re
import socket
import threading
from typing import Any
from urllib.parse import urlsplit

import msgspec
import viser
import zstandard
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

_CAMERA = {
    "type": "ViewerCameraMessage",
    "wxyz": (1.0, 0.0, 0.0, 0.0),
    "position": (3.0, 3.0, 3.0),
    "look_at": (0.0, 0.0, 0.0),
    "up_direction": (0.0, 0.0, 1.0),
    "fov": 0.6,
    "near": 0.01,
    "far": 1000.0,
    "image_height": 720,
    "image_width": 1280,
}


class Spectator:
    """One that is `stalled` connects and then reads nothing, as a frozen tab would."""

    def __init__(self, url: str, stalled: bool = False) -> None:
        self.header = ""  # HTML
        self.updates = 0  # batches of messages that moved a robot
        self._commands: dict[str, str] = {}
        address = urlsplit(url)
        self._open = contextlib.ExitStack()
        self._socket = self._open.enter_context(
            connect(
                url.replace("http", "ws", 1),
                subprotocols=[f"viser-v{viser.__version__}"],
                max_size=None,
                close_timeout=0.1,
                sock=socket.create_connection((address.hostname, address.port)),  # past any proxy
            )
        )
        self.send(_CAMERA)  # until then, viser ignores its keys
        if not stalled:
            threading.Thread(target=self._read, daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        self._socket.send(msgspec.msgpack.encode(message))

    def press(self, key: str) -> None:
        self.send({"type": "CommandTriggerMessage", "uuid": self._commands[key]})

    def figure(self, name: str) -> str:
        """One of the header's figures, or nothing."""
        match = re.search(f'data-figure="{name}">.*?<b>(.*?)</b>', self.header)
        return match[1] if match else ""

    def _read(self) -> None:
        unpacker = zstandard.ZstdDecompressor()
        with contextlib.suppress(ConnectionClosed):
            for packet in self._socket:
                size = int.from_bytes(packet[8:16], "little")
                messages = msgspec.msgpack.decode(unpacker.decompress(packet[16 : 16 + size]))["messages"]
                self.updates += any("batched_wxyzs" in message.get("updates", ()) for message in messages)
                for message in messages:
                    values = message.get("updates") or message.get("props") or {}
                    if 'id="ie-header"' in values.get("content", ""):
                        self.header = values["content"]
                    elif values.get("hotkey"):
                        self._commands[values["hotkey"]] = message["uuid"]

    def __enter__(self) -> Spectator:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()
