"""`/v1/admin`: follow and verify the audit log, and erase a run's or a person's data."""

import time
from typing import Annotated

from msgspec import Meta, Struct

from vagus.runs.erasure import Erased, erase_person, erase_run
from vagus.server.api.endpoints import Endpoints, Name, PageSize
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError
from vagus.store.calls import ERASED
from vagus.store.feed import RecordPage

endpoints = Endpoints()

CursorText = Annotated[str, Meta(max_length=2000)]
WaitSeconds = Annotated[float, Meta(ge=0, le=30)]


class CollectorStatus(Struct):
    delivered: int  # the last record that it has taken
    waiting: int
    problem: str | None


class AuditStatus(Struct):
    last: int  # the highest `seq`
    collector: CollectorStatus | None


class ChainCheck(Struct):
    head: str
    records: int
    pruned: int
    erased: int
    problem: str | None


class ErasureRequest(Struct, forbid_unknown_fields=True):
    run: Name | None = None
    person: Name | None = None  # their key's name, or the issuer's id for them


@endpoints.add("GET", "/v1/admin/audit")
async def follow_audit(
    request: ApiRequest, cursor: CursorText = "", limit: PageSize = 500, wait: WaitSeconds = 0
) -> RecordPage:
    """Give the records after `cursor`, oldest first. With none yet, wait up to `wait` seconds."""
    store, deadline = request.host.store, time.monotonic() + wait
    while True:
        left = deadline - time.monotonic()
        page = await store.feed.read(cursor, limit, min(left, 1))
        if await store.revocations.is_revoked(request.caller.name):  # during the wait
            raise HttpError(401, "The token is not valid.")
        if page.records or left <= 1 or request.api.closing:
            return page


@endpoints.add("GET", "/v1/admin/audit/status")
async def read_audit_status(request: ApiRequest) -> AuditStatus:
    """Give the last record's number, and how far behind it the collector is."""
    store = request.host.store
    delivered, last = await store.feed.delivered.get(), await store.feed.last_number()
    if not request.host.config.audit.collector:
        return AuditStatus(last, None)
    await request.api.upkeep.report()
    problems = (report.collector_problem for report in await store.presence.reports())
    problem = next(filter(None, problems), None) if delivered < last else None
    status = CollectorStatus(delivered, last - delivered, problem)
    return AuditStatus(last, status)


@endpoints.add("POST", "/v1/admin/audit/verify")
async def verify_audit(request: ApiRequest) -> ChainCheck:
    """Check every record's hash. Nothing is changed."""
    found = await request.host.store.audit.verify()
    return ChainCheck(str(found.head), found.records, found.pruned, found.erased, found.problem)


@endpoints.add("POST", "/v1/admin/erasures")
async def erase_data(request: ApiRequest, body: ErasureRequest) -> Erased:
    """Erase one run's or one person's data for good. The audit log still verifies."""
    runs, caller = request.host.runs, request.caller
    if body.run and not body.person:
        async with request.recording("erase_run", {"run": body.run}):
            return await erase_run(runs, body.run, caller)
    if body.person and not body.run:
        async with request.recording("erase_person", {"person": ERASED}):
            return await erase_person(runs, body.person, caller)
    raise HttpError(400, 'Give either "run" or "person".')
