"""Reads a person from an issuer's claims, and gives them their role."""

import re

from vagus.config.sections import Issuer
from vagus.guard.caller import ADMIN, AUDITOR, LOCAL_USER, Caller
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.server.http import HttpError
from vagus.store.signins import Person

MAX_NAME_LENGTH = 255  # OpenID Connect's limit for a subject

_USUAL_NAME_CLAIMS = ("preferred_username", "email", "name")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class NotAdmitted(HttpError):
    """The issuer vouches for someone, and still they may not come in."""

    def __init__(self, message: str) -> None:
        super().__init__(403, message)


def claim(claims: Json, name: str) -> object:
    """Return a claim by its name, which may be a dotted path."""
    *parents, last = name.split(".")
    return claims.get(name, object_at(claims, *parents).get(last))


def person_in(claims: Json, issuer: Issuer) -> Person | None:
    """Return the person whom verified claims describe, or None if they name nobody."""
    name = claim(claims, issuer.subject_claim)
    if not _is_name(name):
        return None
    groups = claim(claims, issuer.groups_claim)
    if groups is None and issuer.groups_claim in object_at(claims, "_claim_names"):
        # Taking this for "no groups" would let them past the rules that deny a group.
        raise NotAdmitted(
            "You are in more groups than the issuer puts in a token. An admin has to limit the "
            "claim to the groups that are assigned to this application."
        )
    if isinstance(groups, str):
        groups = groups.split()
    member_of = tuple(map(str, groups)) if isinstance(groups, list) else ()
    return Person(issuer.issuer, str(name), display_name(claims, issuer), member_of)


def display_name(claims: Json, issuer: Issuer) -> str:
    names = (issuer.name_claim,) if issuer.name_claim else _USUAL_NAME_CLAIMS
    is_unverified = claims.get("email_verified") in (False, "false")
    found = (claim(claims, name) for name in names if not (name == "email" and is_unverified))
    return str(next(filter(_is_name, found), ""))


def caller_for(person: Person, issuer: Issuer) -> Caller:
    """Return a person as a caller, or raise NotAdmitted if they have no role.

    A role becomes the group of that name, as with a key. So an issuer's own group named "admin"
    counts only if the config lists it.
    """
    groups = [each for each in person.groups if each not in (ADMIN, AUDITOR)]
    members = {ADMIN: issuer.admin_groups, AUDITOR: issuer.auditor_groups}
    roles = [role for role, of in members.items() if any(each in person.groups for each in of)]
    users = issuer.user_groups
    if not (roles or users is None or any(each in person.groups for each in users)):
        raise NotAdmitted(
            f"{person.display or person.name} is in no group that may use this gateway "
            "(gateway.auth.userGroups). Ask an admin."
        )
    alias = person.display if issuer.name_claim else ""
    return Caller(name=person.name, groups=(*groups, *roles), display=person.display, alias=alias)


def _is_name(value: object) -> bool:
    return (
        isinstance(value, str)
        and value not in ("", LOCAL_USER)
        and len(value) <= MAX_NAME_LENGTH
        and not _CONTROL.search(value)
    )
