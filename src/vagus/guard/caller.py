"""Who is calling, and by which route."""

from typing import Literal

from msgspec import Struct

from vagus.config.sections import Profile

# "agent": a model chose the call. "direct": a person or their program did (`vagus call`,
# `Host.call`, a gateway client on stdio or with credentials). "open": a gateway client over HTTP
# with no auth.
Route = Literal["agent", "direct", "open"]

LOCAL_USER = "user"  # the name of whoever is at this machine
ADMIN = "admin"  # the group that may see and approve other callers' calls
AUDITOR = "auditor"  # the group that may read other callers' audit records and usage


class Caller(Struct, frozen=True, kw_only=True):
    """The identity and rights with which a call is made."""

    name: str = LOCAL_USER  # the stable id that owns runs, accounts and approvals
    groups: tuple[str, ...] = ()
    route: Route = "direct"
    allow: tuple[str, ...] = ()  # globs from `--allow`, each one more allow rule
    # A tool must be in every one of them, so a sub-agent never has more rights than its parent.
    profiles: tuple[Profile, ...] = ()
    display: str = ""  # the person's name, if `name` is an issuer's opaque id
    # A second name by which the config may refer to them. It is set only from a claim that the
    # config names, as many issuers let people choose their own display name.
    alias: str = ""
    address: str = ""  # the client's IP address, if the request came over the network

    @property
    def label(self) -> str:
        """What to call them in a message or on a page."""
        return self.display or self.name

    @property
    def names(self) -> tuple[str, ...]:
        """The names by which rules, limits and `credentials` can refer to them."""
        return (self.name, self.alias) if self.alias else (self.name,)

    @property
    def is_local(self) -> bool:
        """Whether it is the user at this machine, in a terminal, a program or the console."""
        return self.name == LOCAL_USER

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.groups

    @property
    def is_auditor(self) -> bool:
        """Whether they may read everyone's audit records and usage. An admin may too."""
        return AUDITOR in self.groups or self.is_admin
