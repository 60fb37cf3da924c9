"""The same behaviour from every provider."""

import json
import threading
import time
from contextlib import asynccontextmanager

import pytest

from tests.models.conversation import ADD, KEY, conversation
from tests.models.wire_formats import CHAT_FORMATS, FORMATS, ODD_TOOLS, SIGNATURE, Turn
from tests.support.provider_rules import BREACHES
from tests.support.scripted_model import DONE, Chunks, Refuse, delta
from vagus.events import Attachment, ProposedCall, Reply
from vagus.models import provider
from vagus.models.model import ContextOverflow, ModelError, ToolReturn, UserTurn

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYGBgAAAABQABXvMqOgAAAABJRU5ErkJggg=="  # noqa: E501


@pytest.fixture(params=FORMATS)
def wire(request, monkeypatch):
    monkeypatch.setattr(provider, "FIRST_WAIT_SECONDS", 0)
    return FORMATS[request.param]


def talk(wire, *steps, **config):
    script = [wire.stream(step) if isinstance(step, Turn) else step for step in steps]
    return conversation(script, wire.model, wire.suffix, **config)


def with_result(chat, *attachments):
    call = ProposedCall("call_9", ADD.name, {})
    chat.history += [
        Reply(calls=(call,)),
        ToolReturn("call_9", ADD.name, "Here.", False, attachments),
    ]


async def test_parallel_calls_their_results_and_reasoning_go_round(wire):
    calls = [(ADD.name, {"a": 1}), (ADD.name, {"a": "二"})]
    async with talk(wire, Turn("One moment.", calls, thinks=True), Turn("It is 42.")) as chat:
        first = await chat.ask()
        assert len(chat.shown) > 1 and "".join(chat.shown) == first.text == "One moment."
        assert (await chat.ask()).text == "It is 42."

    assert [(call.tool, call.arguments) for call in first.calls] == calls
    assert len({call.id for call in first.calls}) == 2
    usage = first.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (100, 40, 7)
    assert chat.server.paths[0].partition("?")[0] == wire.path
    header, form = wire.key_header
    assert chat.server.headers[0][header] == form.format(KEY)
    follow_up = chat.requests[1]
    assert wire.calls(follow_up) == calls and wire.is_paired(follow_up)
    assert json.dumps(wire.returned) in json.dumps(follow_up)
    assert "Help." in json.dumps(follow_up)


async def test_odd_tools_are_offered_legally_and_called_by_their_real_names(wire):
    def call_each(body):
        return wire.stream(Turn(calls=[(name, {"top": 3}) for name in wire.tools(body)]))

    async with talk(wire, call_each, Turn("Done.")) as chat:
        reply = await chat.ask(ODD_TOOLS)
        await chat.ask(ODD_TOOLS[::-1])

    offered = wire.tools(chat.requests[0])
    assert [each for tool in offered.items() for each in BREACHES[wire.rules](*tool)] == []
    assert sorted(call.tool for call in reply.calls) == sorted(tool.name for tool in ODD_TOOLS)
    assert {call.tool: call.arguments for call in reply.calls}["s__查询"] == {"$top": 3}
    assert wire.calls(chat.requests[1]) == [(name, {"top": 3}) for name in offered]
    assert json.dumps(chat.requests[0]["tools"]) == json.dumps(chat.requests[1]["tools"])


async def test_the_call_that_the_output_limit_ended_is_not_run(wire):
    cut = Turn(calls=[(ADD.name, {"a": 1}), (ADD.name, {"a": 2})], cut=True)
    async with talk(wire, cut, Turn("Sorry.")) as chat:
        reply = await chat.ask()
        await chat.ask()

    assert reply.cut and reply.calls[0].flaw is None
    assert "output limit" in reply.calls[1].flaw
    assert wire.calls(chat.requests[1]) == [(ADD.name, {"a": 1}), (ADD.name, {})]


async def test_a_stream_that_breaks_inside_a_call_is_asked_for_again(wire):
    broken = Turn(calls=[(ADD.name, {"a": 1})], broken=True)
    async with talk(wire, broken, Turn("No call.")) as chat:
        reply = await chat.ask()

    assert (reply.text, reply.calls) == ("No call.", ())
    assert chat.requests[0] == chat.requests[1]


async def test_a_rate_limit_is_waited_out(wire):
    async with talk(wire, Refuse(429, "slow down", {"Retry-After": "0.1"}), Turn("Hi.")) as chat:
        started = time.monotonic()
        assert (await chat.ask()).text == "Hi."
    assert time.monotonic() - started >= 0.099
    assert chat.requests[0] == chat.requests[1]


async def test_failures_are_one_line_after_a_bounded_number_of_attempts(wire):
    cases = [
        (Refuse(503, "over\nloaded"), provider.MAX_ATTEMPTS, "over loaded"),
        (Refuse(429, "slow down", {"Retry-After": "3600"}), 1, "Try again in 3600 s"),
        (Refuse(401, f"bad key {KEY}"), 1, "_API_KEY"),
        (Refuse(404, "no such model"), 1, "Check the model's name"),
    ]
    async with talk(wire, *(step for step, count, _ in cases for _ in range(count))) as chat:
        for _, count, words in cases:
            chat.requests.clear()
            with pytest.raises(ModelError, match=words) as raised:
                await chat.ask()
            assert len(chat.requests) == count
            assert wire.model in str(raised.value)
            assert "\n" not in str(raised.value) and KEY not in str(raised.value)


async def test_a_request_that_is_too_long_is_told_apart(wire):
    async with talk(wire, Refuse(*wire.overflow)) as chat:
        with pytest.raises(ContextOverflow):
            await chat.ask()


async def test_an_image_goes_as_an_image_and_what_no_model_takes_as_a_note(wire):
    async with talk(wire, Turn("A dot."), vision=True) as chat:
        svg, sound = Attachment("image/svg+xml", "PHN2Zy8+"), Attachment("audio/x-midi", "TVRoZA==")
        with_result(chat, Attachment("image/png", PNG), svg, sound)
        await chat.ask()

    sent = json.dumps(chat.requests[0])
    assert wire.image(PNG) in sent and sent.count(PNG) == 1
    assert "image/svg+xml, 6 bytes" in sent and "audio/x-midi, 4 bytes" in sent
    assert svg.data not in sent and sound.data not in sent


async def test_an_image_that_the_provider_refuses_becomes_a_note_for_good(wire):
    steps = Refuse(400, "Could not process image"), Turn("Blind."), Turn("Still.")
    async with talk(wire, *steps, vision=True) as chat:
        with_result(chat, Attachment("image/png", PNG))
        assert (await chat.ask()).text == "Blind."
        chat.history.append(UserTurn("And now?"))
        await chat.ask()

    assert [PNG in json.dumps(each) for each in chat.requests] == [True, False, False]
    assert "image/png" in json.dumps(chat.requests[2])


async def test_an_answer_of_a_given_shape_is_asked_for_and_unfenced(wire):
    shape = {"type": "object", "properties": {"grand_total": {"type": "integer"}}}
    async with talk(wire, Turn('```json\n{"grand_total": 3}\n```')) as chat:
        reply = await chat.ask((), answer_schema=shape)

    assert "".join(chat.shown) == reply.text == '{"grand_total": 3}'
    assert "grand_total" in json.dumps(chat.requests[0])


async def test_prompted_calling_sends_no_tools_and_reads_the_call_from_the_text(wire):
    written = 'Adding. <tool_call>{"name": "sums__add", "arguments": {"a": 1}}</tool_call>'
    async with talk(wire, Turn(written), Turn("42."), tool_calling="prompted") as chat:
        reply = await chat.ask()
        assert "".join(chat.shown) == reply.text == "Adding."
        await chat.ask()

    assert [(call.tool, call.arguments) for call in reply.calls] == [(ADD.name, {"a": 1})]
    assert not chat.requests[0].get("tools") and ADD.name in json.dumps(chat.requests[0])
    assert wire.calls(chat.requests[1]) == []
    assert r"\"result\": \"42\"" in json.dumps(chat.requests[1])


async def test_a_written_call_enters_the_history_as_a_real_one(wire):
    async with talk(
        wire, Turn('{"name": "sums__add", "arguments": {"a": 1}}'), Turn("42.")
    ) as chat:
        await chat.ask()
        assert chat.shown == []
        await chat.ask()

    assert wire.calls(chat.requests[1]) == [(ADD.name, {"a": 1})]
    assert wire.is_paired(chat.requests[1])


@pytest.mark.parametrize("kind", CHAT_FORMATS)
async def test_calls_that_share_an_index_stay_apart(kind):
    def piece(arguments, **head):
        function = {"arguments": arguments, **({"name": ADD.name} if head else {})}
        return delta(tool_calls=[{"index": 0, "type": "function", "function": function, **head}])

    pieces = [piece('{"a":', id="x"), piece("1}"), piece('{"a":2}', id="y")]
    async with talk(FORMATS[kind], Chunks([*pieces, delta("tool_calls"), DONE])) as chat:
        reply = await chat.ask()

    assert [(call.id, call.arguments) for call in reply.calls] == [("x", {"a": 1}), ("y", {"a": 2})]


async def test_anthropic_is_asked_to_cache_and_its_price_and_window_are_known():
    async with talk(FORMATS["anthropic"], Turn("Hi.")) as chat:
        reply = await chat.ask()

    assert "cache_control" in chat.requests[0]["tools"][-1]
    assert "cache_control" in chat.requests[0]
    assert reply.usage.cost == pytest.approx((60 * 3 + 40 * 0.3 + 7 * 15) / 1e6)
    assert chat.model.capabilities.context_tokens >= 200_000


async def test_a_conversation_moves_to_another_model_without_the_first_ones_reasoning(wire):
    async with talk(FORMATS["anthropic"], Turn("So.", [(ADD.name, {"a": 1})], thinks=True)) as old:
        await old.ask()
    async with talk(wire, Turn("42.")) as new:
        new.history = old.history
        await new.ask()

    assert wire.calls(new.requests[0]) == [(ADD.name, {"a": 1})] and wire.is_paired(new.requests[0])
    assert (SIGNATURE in json.dumps(new.requests[0])) == (wire is FORMATS["anthropic"])


async def test_keep_alives_do_not_put_off_the_timeout(wire):
    over = threading.Event()

    def idle(_):
        def pieces():
            while not over.wait(0.02):
                yield delta(role="assistant", content="") if wire in CHAT_FORMATS.values() else "\n"
                yield "\n" if "google" in wire.model else ": keep-alive\n\n"

        return Chunks(pieces())

    async with talk(wire, idle, idle, settings={"timeout": 0.2}) as chat:
        try:
            with pytest.raises(ModelError, match='"timeout"'):
                await chat.ask()
        finally:
            over.set()


async def test_any_part_of_a_reply_puts_off_the_timeout(wire, monkeypatch):
    steps = []

    @asynccontextmanager
    async def counting(*_):
        yield lambda: steps.append(1)

    for module in ("endpoint", "direct"):
        monkeypatch.setattr(f"vagus.models.{module}.progress_timeout", counting)
    counts = []
    calls = [(ADD.name, {"a": 1})]
    for turn in (Turn(calls=calls), Turn(calls=calls, thinks=True), Turn("Yes.")):
        async with talk(wire, turn) as chat:
            await chat.ask()
        counts.append(len(steps))
        steps.clear()
    assert min(counts) > 0 and counts[1] >= counts[0]
