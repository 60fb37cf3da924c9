"""`/v1/admin`: API keys, revoking people, and who is connected."""

from datetime import datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from vagus.guard.caller import LOCAL_USER
from vagus.protocol.result import Json
from vagus.server.api.endpoints import Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError
from vagus.store.clock import parse_duration
from vagus.store.keys import Key
from vagus.store.presence import ConnectedCaller
from vagus.store.revocations import Revocation

endpoints = Endpoints()

Duration = Annotated[str, Meta(max_length=40, description="Such as 30d. Also s, m and h.")]


class KeyList(Struct):
    keys: list[Key]


class NewKey(Struct, forbid_unknown_fields=True):
    name: Name
    groups: Annotated[tuple[Name, ...], Meta(max_length=200)] = ()
    expires: Duration | None = None
    same_person: bool = False  # the name was in use before, and the new key gets what it owned


class KeyRotation(Struct, forbid_unknown_fields=True):
    expires: Duration | None = None  # by default, it lasts as long as the old one was to
    grace: Duration | None = None  # for which the old token still works


class IssuedKey(Struct):
    name: str
    token: str  # it is not shown again
    expires: datetime | None


class RevocationList(Struct):
    revoked: list[Revocation]


class ReplicaStatus(Struct):
    name: str
    last_seen: datetime


class ConnectionList(Struct):
    callers: list[ConnectedCaller]
    replicas: list[ReplicaStatus]


@endpoints.add("GET", "/v1/admin/keys")
async def list_keys(request: ApiRequest) -> KeyList:
    """List the API keys, without their tokens."""
    return KeyList(await request.host.store.keys.issued())


@endpoints.add("POST", "/v1/admin/keys")
async def add_key(request: ApiRequest, body: NewKey) -> IssuedKey:
    """Make a key, and give its token."""
    async with request.recording("add_key", body, about=body.name):
        token = await request.host.store.keys.add(
            body.name, body.groups, expires=_duration(body.expires), same_person=body.same_person
        )
    return await _issued(request, body.name, token)


@endpoints.add("POST", "/v1/admin/keys/{name}/rotate")
async def rotate_key(request: ApiRequest, name: Name, body: KeyRotation) -> IssuedKey:
    """Give a key a new token. Its holder keeps their runs and accounts."""
    details = {"name": name, "expires": body.expires, "grace": body.grace}
    async with request.recording("rotate_key", details, about=name):
        token = await request.host.store.keys.rotate(
            name, expires=_duration(body.expires), grace=_duration(body.grace) or timedelta(0)
        )
    return await _issued(request, name, token)


@endpoints.add("DELETE", "/v1/admin/keys/{name}")
async def revoke_key(request: ApiRequest, name: Name) -> Json:
    """Revoke a key. What it began stops, on every replica."""
    async with request.recording("revoke_key", {"name": name}, about=name):
        await request.host.store.keys.revoke(name)
    return {}


@endpoints.add("GET", "/v1/admin/revocations")
async def list_revocations(request: ApiRequest) -> RevocationList:
    """List the people who are kept out."""
    return RevocationList(await request.host.store.revocations.all())


@endpoints.add("PUT", "/v1/admin/revocations/{name:path}")
async def revoke_person(request: ApiRequest, name: Name) -> Json:
    """Keep a person out, whatever token they hold. `name` is their key's, or the issuer's id."""
    store = request.host.store
    if name in (request.caller.name, LOCAL_USER):
        raise HttpError(400, "You cannot revoke yourself, or the user of the gateway's machine.")
    ids = await _ids_of(request, name)
    if ids and name not in ids and not await store.keys.get(name):
        raise HttpError(400, f'"{name}" is a display name. Give the id: {", ".join(ids)}')
    async with request.recording("revoke_person", {"name": name}, about=name):
        await store.revocations.revoke(name)
    return {}


@endpoints.add("DELETE", "/v1/admin/revocations/{name:path}")
async def restore_person(request: ApiRequest, name: Name) -> Json:
    """Let a revoked person sign in again."""
    async with request.recording("restore_person", {"name": name}, about=name):
        if not await request.host.store.revocations.restore(name):
            raise HttpError(404, f'"{name[:120]}" is not revoked.')
    return {}


@endpoints.add("GET", "/v1/admin/connections")
async def list_connections(request: ApiRequest) -> ConnectionList:
    """List who has a session, or made a request in the last five minutes, on any replica."""
    await request.api.upkeep.report()
    reports = await request.host.store.presence.reports()
    callers: dict[str, ConnectedCaller] = {}
    sightings = [caller for report in reports for caller in report.callers]
    for seen in sorted(sightings, key=lambda each: each.last_seen, reverse=True):
        if known := callers.get(seen.name):
            sessions, replicas = known.sessions + seen.sessions, known.replicas + seen.replicas
            callers[seen.name] = replace(known, sessions=sessions, replicas=replicas)
        else:
            callers[seen.name] = seen
    statuses = [ReplicaStatus(report.name, report.last_seen) for report in reports]
    return ConnectionList(list(callers.values()), statuses)


async def _ids_of(request: ApiRequest, name: str) -> list[str]:
    """Return the ids of those who are known by a name, as their display name or their id."""
    connected = (await list_connections(request)).callers
    ids = {each.name for each in connected if name in (each.name, each.display)}
    return sorted(ids.union(await request.host.store.usage.ids_of(name)))


async def _issued(request: ApiRequest, name: str, token: str) -> IssuedKey:
    key = await request.host.store.keys.get(name)
    return IssuedKey(name, token, key.expires if key else None)


def _duration(text: str | None) -> timedelta | None:
    return None if text is None else parse_duration(text)
