import random
import re
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.protocol.wire.framing import LineSplitter, Oversized, SseEvent, SseParser

BOM = b"\xef\xbb\xbf"
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
cuts = st.lists(st.integers(0, 120), max_size=30)
words = st.text("ab :中", min_size=1, max_size=12).map(str.encode)


def fed(parser, data, at):
    edges = sorted({0, len(data), *(min(cut, len(data)) for cut in at)})
    return [item for start, end in pairwise(edges) for item in parser.feed(data[start:end])]


@quick
@given(st.lists(words, max_size=6), cuts)
def test_lines_and_their_limit_do_not_depend_on_chunks(lines, at):
    got = fed(LineSplitter(limit=8), b"".join(line + b"\n" for line in lines), at)
    assert got == lines
    assert [isinstance(line, Oversized) for line in got] == [len(line) > 8 for line in lines]


@quick
@given(
    st.lists(st.lists(words, min_size=1, max_size=3), max_size=3),
    st.sampled_from([b"\n", b"\r", b"\r\n"]),
    cuts,
)
def test_events_do_not_depend_on_chunks_or_line_endings(events, end, at):
    stream = BOM
    for lines in events:
        stream += b"".join(b"data: " + line + end for line in lines) + b": hi" + end + end
    assert fed(SseParser(), stream, at) == [
        SseEvent("message", b"\n".join(each)) for each in events
    ]


def by_the_standard(stream, limit):
    """The HTML standard's steps on a whole stream. An event with no data carries no message."""
    events, data, name, id, last_id = [], [], b"", None, None
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(BOM))[:-1]:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if not line:
            if text := b"\n".join(data):
                events.append((name or b"message", text if len(text) <= limit else Oversized))
            data, name, last_id = [], b"", id
        elif field == b"data":
            data.append(value)
        elif field == b"event":
            name = value
        elif field == b"id" and b"\0" not in value:
            id = value.decode() or None
    return events, last_id


def test_any_stream_in_any_chunks_is_read_as_the_standard_says():
    pieces = [b"data", b"data:", b"data: ", b"event:", b"id:", b":", b" ", b"x", b"\0", BOM]
    pieces += [b"\n", b"\n\n", b"\r", b"\r\n", b"\r\n\r\n", "中\u2028".encode(), b"y" * 30]
    for seed in range(3000):
        chance = random.Random(seed)
        stream = b"".join(chance.choices(pieces, k=chance.randint(1, 12)))
        edges = sorted([0, len(stream), *chance.choices(range(len(stream)), k=seed % 20)])
        parser = SseParser(limit := chance.choice([29, 30, 31, 1000]))
        got = [event for start, end in pairwise(edges) for event in parser.feed(stream[start:end])]
        seen = [(e.name.encode(), Oversized if type(e.data) is Oversized else e.data) for e in got]
        assert (seen, parser.last_id) == by_the_standard(stream, limit), stream


def test_only_a_finished_event_moves_the_place_to_resume_at():
    events = SseParser()
    assert events.feed(b"id: 1\nretry: 250\ndata:\n\nid: 2\ndata: half") == []
    events.restart()
    assert events.feed(b"event:e\ndata:x\n\n") == [SseEvent("e", b"x")]
    assert (events.last_id, events.retry_seconds) == ("1", 0.25)


def test_only_the_ends_of_an_oversized_event_are_kept():
    events = SseParser(limit=1000)
    big, small = events.feed(b"data: head\n" + b"data: x\n" * 5000 + b"data: tail\n\ndata: y\n\n")
    assert isinstance(big.data, Oversized) and len(big.data) <= 400
    assert big.data.startswith(b"head") and big.data.endswith(b"tail")
    assert type(small.data) is bytes
