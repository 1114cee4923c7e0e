"""Which requests the viewer answers. It has no password, and any site that the user visits can call its port."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import os
import socket
from typing import Sequence
from urllib.parse import parse_qs, urlsplit

NAMES_VARIABLE = "ISAAC_EVAL_VIEWER_HOSTS"
# With these in its address, viser's page runs the scripts of another server, which then speak as the page itself.
_OTHER_SOURCES = {"websocket", "playbackPath"}


def refusal(path: str, hosts: Sequence[str], origins: Sequence[str], served_as: str) -> str:
    """Why a request with these Host and Origin headers is refused, or nothing. `served_as` is viewer.host."""
    proxies = {name.strip().lower() for name in os.environ.get(NAMES_VARIABLE, "").split(",")} - {""}
    remedy = f"Open the address that it printed. For a proxy of your own, put its name in {NAMES_VARIABLE}."
    name = _name_in(f"//{hosts[0]}") if len(hosts) == 1 else ""
    if not (name and (name in proxies or _is_this_machine(name, served_as))):
        return f"The viewer does not answer to that host name. {remedy}"
    for origin in origins:
        if origin.lower().partition("://")[2] != hosts[0].lower() and _name_in(origin) not in proxies:
            return f"The viewer does not answer the pages of another site. {remedy}"
    if not _OTHER_SOURCES.isdisjoint(parse_qs(path.partition("?")[2])):
        return "The viewer's page shows no other server."
    return ""


def _name_in(url: str) -> str:
    with contextlib.suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def _is_this_machine(name: str, served_as: str) -> bool:
    """A site can point a name of its own at us, but it cannot own an address, localhost or this machine's name."""
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name.partition("%")[0])
        return True
    own = socket.gethostname().lower()
    short = own.partition(".")[0]
    if name in ("localhost", served_as.lower(), own, short, f"{short}.local") or name.endswith(".localhost"):
        return True
    return name.startswith(f"{short}.") and name == _full_name()


@functools.lru_cache(maxsize=None)
def _full_name() -> str:
    """This machine's name with its domain. It is looked up only if it is asked for, since that can take seconds."""
    return socket.getfqdn().lower()
