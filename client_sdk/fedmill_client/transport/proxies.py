"""Which proxy leads to the coordinator, by the environment's ``HTTPS_PROXY``, ``ALL_PROXY`` and ``NO_PROXY``."""

import ipaddress
import re
from contextlib import suppress
from urllib.request import getproxies

import httpx

from fedmill_client.errors import Invalid

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """httpx's own reading fails on IPv6 entries, ignores networks, and trips over variables that do not apply."""
    proxies = getproxies()
    scheme = next((scheme for scheme in (url.scheme, "all") if proxies.get(scheme, "").strip()), None)
    exceptions = re.findall(r"[^\s,;]+", proxies.get("no", "").lower())
    if scheme is None or url.host in LOOPBACK or any(_covers(entry, url) for entry in exceptions):
        return None
    address = re.sub("^socks://", "socks5://", proxies[scheme].strip())
    try:
        return httpx.Proxy(address if "://" in address else f"http://{address}")
    except (ValueError, httpx.InvalidURL):
        # The value is not repeated, since it may hold a password.
        raise Invalid(
            f"{scheme.upper()}_PROXY must have the form http://host:port, https://… or socks5://…, "
            "with any special character of a password percent-encoded"
        ) from None


def _covers(entry: str, url: httpx.URL) -> bool:
    """An entry is ``*``, a domain, an address or a network, perhaps with a scheme or a port."""
    scheme, _, place = entry.rpartition("://")
    with_port = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})/?", place)
    host, port = (with_port[1], int(with_port[2])) if with_port else (place.removesuffix("/"), None)
    if scheme not in ("", "all", url.scheme) or port not in (
        None,
        url.port or {"http": 80}.get(url.scheme, 443),
    ):
        return False
    with suppress(ValueError):
        network = ipaddress.ip_network(re.sub(r"[\[\]]", "", host), strict=False)
        return ipaddress.ip_address(url.host) in network
    domain, name = host.removeprefix("*").rstrip("."), url.host.rstrip(".")
    return host == "*" or (
        name.endswith(domain) if domain.startswith(".") else f".{name}".endswith(f".{domain}")
    )
