"""Keeping a model's requests off this machine and its private networks.

The check is made on the address of each socket as it opens. So it holds after a redirect, for any
spelling of an address, and for a name that resolves differently the second time.
"""

import socket
from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from aiohttp import AddrInfoType

Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_IPV6 = IPv6Network("2000::/3")


def is_allowed(host: str, allowed: Sequence[Network]) -> bool:
    try:
        address = ip_address(host)
    except ValueError:  # such as "127.1", which the system would read as an address
        return False
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if any(address in network for network in allowed):
        return True
    unicast = address in _GLOBAL_IPV6 if address.version == 6 else not address.is_multicast
    return unicast and address.is_global


def guarded_sockets(allowed: Sequence[Network]) -> Callable[[AddrInfoType], socket.socket]:
    def open_socket(target: AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if not is_allowed(str(address[0]), allowed):
            raise PrivateAddress(address[0])
        return socket.socket(family, kind, protocol)

    return open_socket


class PrivateAddress(OSError):
    """An `OSError`, so that the connection goes on to the name's next address."""

    def __init__(self, host: object) -> None:
        super().__init__(
            f'{host} is a private address. The user can list it under "allowPrivate" '
            "in this server's options"
        )
