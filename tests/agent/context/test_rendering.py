import base64

import pytest

from tests.support.runs import ALLOW, desk, rig
from tests.support.scripted_model import call

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode()


def encoded(content):
    return base64.b64encode(content).decode()


def text(value):
    return {"type": "text", "text": value}


@pytest.fixture
def read(folder):
    """What the model is given for each of these results."""

    async def read(*results):
        script = [[call("desk__echo", result) for result in results], "ok"]
        async with rig(script, ALLOW | {"mcpServers": {"desk": desk(folder)}}) as r:
            assert (await r.run()).status == "done"
        return r.returns()

    return read


async def test_a_picture_takes_none_of_a_small_models_context(folder):
    script = [call("desk__echo", {"content": [{"type": "image", "data": PNG}]}), "ok"]
    async with rig(script, ALLOW | {"mcpServers": {"desk": desk(folder)}}, small=True) as r:
        await r.run()
    assert [each.attachments for each in r.returns()] == [()]


async def test_binary_content_is_a_picture_or_a_note_and_never_base64(read, home):
    pdf = {"uri": "demo://a", "mimeType": "application/pdf", "blob": encoded(b"%PDF-1.7")}
    blocks = [
        {"type": "image", "mimeType": "image/jpeg", "data": PNG},
        {"type": "image", "mimeType": "image/svg+xml", "data": encoded(b"<svg/>")},
        {"type": "audio", "mimeType": "audio/wav", "data": encoded(b"RIFF0000WAVE")},
        {"type": "resource", "resource": pdf},
        {"type": "image", "mimeType": "image/png", "data": "né base64"},
    ]
    png, svg, audio, document, broken = await read(*({"content": [each]} for each in blocks))
    assert [each.media_type for each in png.attachments] == ["image/png"] and PNG not in png.text
    assert "<svg/>" in svg.text and "audio/wav, 12 bytes" in audio.text
    (kept,) = home.glob("runs/*/*.pdf")
    assert f"8 bytes, saved as {kept}" in document.text and kept.read_bytes() == b"%PDF-1.7"
    assert not any(each.attachments for each in (svg, audio, document, broken))


async def test_structured_data_is_given_exactly_once(read):
    alone, twice, wrapped, more = await read(
        {"content": [], "structuredContent": {"n": 1}},
        {"content": [text('{"n": 1}')], "structuredContent": {"n": 1}},
        {"content": [text("hi")], "structuredContent": {"result": "hi"}},
        {"content": [text("Found one.")], "structuredContent": {"id": 42}},
    )
    assert (alone.text, twice.text, wrapped.text) == ('{"n":1}', '{"n": 1}', "hi")
    assert more.text == 'Found one.\n{"id":42}'


async def test_resources_keep_their_details(read):
    link = {"type": "resource_link", "uri": "demo://a", "name": "Alpha", "mimeType": "text/plain"}
    embedded = {"type": "resource", "resource": {"uri": "demo://b", "text": "hi"}}
    linked, held = await read({"content": [link]}, {"content": [embedded]})
    assert all(part in linked.text for part in ("demo://a", "Alpha", "text/plain", "read_resource"))
    assert "demo://b" in held.text and held.text.endswith("hi")


async def test_empty_failed_and_malformed_results_all_say_something(read):
    empty, silent, failed, odd, odder = await read(
        {"content": []},
        {"content": [], "isError": True},
        {"content": [text("not found")], "isError": True},
        {"content": "words"},
        {"content": [7, {"type": "hologram"}]},
    )
    assert "no output" in empty.text and not empty.is_error
    assert "failed" in silent.text and silent.is_error
    assert (failed.text, failed.is_error) == ("not found", True)
    assert odd.text == "words" and "hologram" in odder.text
