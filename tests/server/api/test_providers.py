"""Pictures, PDFs and broken streams, from the console's API to each provider's wire format."""

import base64
import json
from contextlib import asynccontextmanager

import pytest

from tests.models.conversation import KEY
from tests.models.test_wire_formats import PNG
from tests.models.wire_formats import CHAT_FORMATS, FORMATS, Turn
from tests.support.scripted_model import Refuse, ScriptedServer
from tests.support.site import rules, site
from vagus.models import provider

pytestmark = pytest.mark.full

PDF = base64.b64encode(b"%PDF-1.4 pages").decode()
# The part of a request that holds a PDF, by each provider's API reference.
PDF_PARTS = {
    "responses": {"type": "input_file", "file_data": f"data:application/pdf;base64,{PDF}"},
    "anthropic": {"type": "base64", "media_type": "application/pdf", "data": PDF},
    "gemini": {"data": PDF},
}


@pytest.fixture(params=FORMATS)
def kind(request, monkeypatch):
    monkeypatch.setattr(provider, "FIRST_WAIT_SECONDS", 0)
    return request.param


@asynccontextmanager
async def site_on(kind, folder, *steps, **settings):
    wire = FORMATS[kind]
    script = [wire.stream(step) if isinstance(step, Turn) else step for step in steps]
    with ScriptedServer(script) as server:
        model = {"name": wire.model, "baseUrl": server.origin + wire.suffix, "apiKey": KEY}
        async with site(folder, model=model | settings, policy=rules(add="allow")) as user:
            yield user, server.requests


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from objects_in(each)


def notices(events):
    return [event["message"] for event in events if event["type"] == "notice"]


async def test_a_picture_arrives_and_its_refusal_is_told(kind, tmp_path):
    steps = Turn("A dot."), Refuse(400, "image input is not supported"), Turn("I see none.")
    async with site_on(kind, tmp_path, *steps, vision=True) as (user, requests):
        dot = await user.upload("dot.png", base64.b64decode(PNG))
        assert notices(await user.events(await user.start(uploads=[dot["id"]]))) == []
        assert FORMATS[kind].image(PNG) in json.dumps(requests[0])

        [notice] = notices(await user.events(await user.start(uploads=[dot["id"]])))
        assert "cannot take dot.png" in notice and PNG not in json.dumps(requests[2])


async def test_a_pdf_arrives_as_a_document_or_the_user_is_told(kind, tmp_path):
    async with site_on(kind, tmp_path, Turn("Read.")) as (user, requests):
        run = await user.start(attachments=[{"media_type": "application/pdf", "data": PDF}])
        told = notices(await user.events(run))
    if kind in CHAT_FORMATS:
        assert "cannot take application/pdf" in told[0] and PDF not in json.dumps(requests)
    else:
        assert any(PDF_PARTS[kind].items() <= each.items() for each in objects_in(requests))
        assert told == []


async def test_a_broken_stream_makes_no_call_and_is_never_an_answer(kind, tmp_path):
    add = [("notes__add", {"text": "milk"})]
    broken = Turn("I will add it.", add, broken=True)
    steps = broken, Turn("I will add it.", add), *[broken] * provider.MAX_ATTEMPTS, Turn("Added.")
    async with site_on(kind, tmp_path, *steps) as (user, requests):
        run = await user.start()
        assert (await user.end(run))["status"] == "failed"
        await user.post(f"runs/{run}/resume")
        assert (await user.end(run))["answer"] == "Added."
        assert user.served.notes.read_text() == "milk\n"
        assert FORMATS[kind].calls(requests[-1]) == add
