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


class Caller(Struct, frozen=True, kw_only=True):
    """The identity and rights with which a call is made."""

    name: str = LOCAL_USER
    groups: tuple[str, ...] = ()
    route: Route = "direct"
    allow: tuple[str, ...] = ()  # globs from `--allow`, each one more allow rule
    # A tool must be in every one of them, so a sub-agent never has more rights than its parent.
    profiles: tuple[Profile, ...] = ()

    @property
    def is_local(self) -> bool:
        """Whether it is the user at this machine, in a terminal, a program or the console."""
        return self.name == LOCAL_USER

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.groups
