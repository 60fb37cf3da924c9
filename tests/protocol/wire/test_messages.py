import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.protocol.result import Result
from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import INTERNAL_ERROR, RpcError
from vagus.protocol.wire.messages import MAX_DEPTH, MalformedMessage

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
tricky = st.text('ab"\\[]{}\n\r中\U0001f600', max_size=8)
values = st.recursive(
    st.none() | st.integers() | tricky,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(tricky, inner, max_size=3),
    max_leaves=8,
)


def result_of(data):
    raw = bytes(messages.decode(b'{"id":1,"result":%b}' % data).result)
    assert b"\n" not in raw and b"\r" not in raw
    return json.loads(raw.decode())


@quick
@given(values, st.booleans(), st.sampled_from([None, 2]))
def test_a_result_keeps_its_value_and_fits_one_line(value, escaped, indent):
    assert result_of(json.dumps(value, ensure_ascii=escaped, indent=indent).encode()) == value


@quick
@given(st.binary(max_size=40), st.sampled_from([b"%b", b'{"id":1,"result":"%b"}', b"[%b]"]))
def test_any_bytes_give_valid_text_or_are_malformed(noise, frame):
    try:
        decoded = messages.decode(frame % noise)
    except MalformedMessage:
        return
    for message in decoded if isinstance(decoded, list) else [decoded]:
        json.dumps(json.loads(bytes(message.result).decode() or "0"), ensure_ascii=False).encode()


@quick
@given(tricky, st.integers(MAX_DEPTH - 2, MAX_DEPTH + 2))
def test_nesting_is_limited_exactly_whatever_the_strings_hold(text, depth):
    item = json.dumps(text + "[" * 3).encode()
    data = (b"[%b," % item) * (depth - 1) + b"0" + b"]" * (depth - 1)
    if depth <= MAX_DEPTH:
        assert result_of(data)[0] == text + "[[["
    else:
        with pytest.raises(MalformedMessage, match="nested deeper"):
            result_of(data)


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (rb'"a\ud83d b"', "a\ufffd b"),
        (rb'"\ude00\ud83d\ude00"', "\ufffd\U0001f600"),
        (rb'"\\ud83d"', r"\ud83d"),
        (b'"caf\xe9"', "caf\ufffd"),
        (b"[NaN, -Infinity]", [None, None]),
        (b'"two\nlines"', "two\nlines"),
    ],
)
def test_what_sloppy_encoders_write_is_mended(data, value):
    assert result_of(data) == value


@pytest.mark.parametrize(
    ("data", "id"),
    [
        (b'{"jsonrpc": "2.0", "id": 7, "result": {"a', 7),
        (b'{"id":7,"jsonrpc":"2.0","error":', 7),
        (b'{"result":{"id":3,oops},"jsonrpc":"2.0","id":7}', 7),
        (b'{"result":{"cut', 99),
        (b'{"jsonrpc":"2.0","id":7,"method":"ping', None),
        (b'Sending "id":7}', None),
    ],
)
def test_an_unreadable_response_is_traced_to_its_request(data, id):
    assert messages.answered_id(data, 99) == id


@pytest.mark.parametrize("number", [b"1e999", b"9" * 5000], ids=["exponent", "digits"])
def test_a_number_past_every_range_does_not_spoil_its_result(number):
    raw = bytes(messages.decode(b'{"id":1,"result":{"a":%b,"b":7}}' % number).result)
    assert Result.received(raw).json() == {"a": math.inf, "b": 7}


@pytest.mark.parametrize("code", [b"true", b'"7"', b"1.5", b"null"])
def test_an_error_code_is_always_an_integer(code):
    assert messages.decode(b'{"id":1,"error":{"code":%b}}' % code).failure().code == INTERNAL_ERROR


def test_what_is_written_reads_back():
    assert messages.decode(messages.request("a", "m", {"k": 1})).params == {"k": 1}
    assert messages.decode(messages.notification("m")).id is None
    assert bytes(messages.decode(messages.response(1, b'{"x": 1}')).result) == b'{"x": 1}'
    failure = messages.decode(messages.error_response(1, RpcError(5, "no", [1]))).failure()
    assert (failure.code, failure.message, failure.data) == (5, "no", [1])
