"""Limits on the rate of the sign-in routes, which anyone can reach."""

from ipaddress import IPv6Address, ip_address, ip_network

from limits import RateLimitItemPerMinute

from vagus.guard.rates import Rates
from vagus.server.http import HttpError

# For each address, route and replica. A whole office may share one address.
REQUESTS_PER_MINUTE = 600
REGISTRATIONS_PER_MINUTE = 120


class Throttle:
    """Counts requests in this process, so that signing in does not depend on Valkey."""

    def __init__(self) -> None:
        self._rates = Rates(None)

    async def admit(self, address: str, route: str) -> None:
        """Count a request, or raise a 429."""
        limit = REGISTRATIONS_PER_MINUTE if route == "/oauth/register" else REQUESTS_PER_MINUTE
        rates = [(RateLimitItemPerMinute(limit), route)]
        if exceeded := await self._rates.hit(_network_of(address), rates):
            cause = f"This address is over the limit of {exceeded.cause}."
            retry = {"Retry-After": str(exceeded.wait)}
            raise HttpError(429, f"{cause} Try again in {exceeded.wait} s.", retry)

    async def close(self) -> None:
        await self._rates.close()


def _network_of(address: str) -> str:
    """Return what to count by. One IPv6 host commonly has a whole /64."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return address
    if isinstance(parsed, IPv6Address) and not parsed.ipv4_mapped:
        return str(ip_network((int(parsed), 64), strict=False))
    return address
