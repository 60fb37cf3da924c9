"""Each provider's streamed reply as its API reference gives it, and a reader of its requests."""

import json
from dataclasses import dataclass, field

from tests.support.scripted_model import DONE, Chunks, delta
from vagus.models.model import ToolSpec

REASONING = "Let me add them."
SIGNATURE = "c2lnbmVkIGJ5IHRoZSBwcm92aWRlcg=="

NODE = {"type": "object", "properties": {"child": {"$ref": "#/$defs/node"}}}
ODD_TOOLS = (
    ToolSpec("s__either", "", {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}),
    ToolSpec(
        "s__list", "", {"properties": {"ids": {"type": "array"}}, "additionalProperties": False}
    ),
    ToolSpec(
        "s__tree", "", {"properties": {"n": {"$ref": "#/$defs/node"}}, "$defs": {"node": NODE}}
    ),
    ToolSpec("s__bare", "", {"type": "object"}),
    ToolSpec("s__empty", "", {}),
    ToolSpec("s__查询", "", {"properties": {"$top": {"type": "integer"}}}),
    ToolSpec("s__删除", "", {}),
    ToolSpec("s__a.b", "", {}),
    ToolSpec("s__a_b", "", {}),
    ToolSpec("s" * 30 + "__" + "t" * 50, "", {}),
)


@dataclass
class Turn:
    """100 tokens in, of which 40 were cached, and 7 out."""

    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    thinks: bool = False
    cut: bool = False
    broken: bool = False  # the stream ends inside the last call


def named_events(events):
    return Chunks([f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events])


class Chat:
    path = "/v1/chat/completions"
    suffix = "/v1"
    key_header = "authorization", "Bearer {}"
    rules = "openai"
    overflow = 400, "This model's maximum context length is 8192 tokens."

    def __init__(self, model, reasoning=None, returned=REASONING):
        self.model = model
        self._reasoning = reasoning or {"reasoning_content": REASONING}
        self.returned = returned

    def stream(self, turn):
        chunks = [delta(role="assistant", **(self._reasoning if turn.thinks else {}))]
        chunks += [delta(content=piece) for piece in turn.text.partition(" ") if piece]
        for index, (name, arguments) in enumerate(turn.calls):
            function = {"name": name, "arguments": ""}
            head = {"index": index, "id": f"call_{index}", "type": "function", "function": function}
            chunks.append(delta(tool_calls=[head]))
            for piece in json.dumps(arguments).partition(":"):
                chunks.append(
                    delta(tool_calls=[{"index": index, "function": {"arguments": piece}}])
                )
        if turn.broken:
            return Chunks(chunks[:-1])
        details = {"prompt_tokens_details": {"cached_tokens": 40}, "prompt_cache_hit_tokens": 40}
        usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107, **details}
        reason = "length" if turn.cut else "tool_calls" if turn.calls else "stop"
        chunks += [delta(reason), delta() | {"choices": [], "usage": usage}]
        model = self.model.partition(":")[2]
        return Chunks([*(each | {"model": model} for each in chunks), DONE])

    def tools(self, body):
        return {each["function"]["name"]: each["function"]["parameters"] for each in body["tools"]}

    def calls(self, body):
        calls = [call for each in body["messages"] for call in each.get("tool_calls", ())]
        functions = [call["function"] for call in calls]
        return [(each["name"], json.loads(each["arguments"])) for each in functions]

    def is_paired(self, body):
        asked = [call["id"] for each in body["messages"] for call in each.get("tool_calls", ())]
        return asked == [
            each["tool_call_id"] for each in body["messages"] if each["role"] == "tool"
        ]

    def image(self, data):
        return f'"url": "data:image/png;base64,{data}"'


class Responses:
    model = "openai:gpt-5"
    path = "/v1/responses"
    suffix = "/v1"
    key_header = "authorization", "Bearer {}"
    rules = "openai"
    returned = SIGNATURE
    overflow = 400, "Your input exceeds the context window of this model."

    def stream(self, turn):
        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5"}
        events = [{"type": "response.created", "response": response | {"output": []}}]
        output = []

        def add(start, deltas, whole):
            place = {"output_index": len(output)}
            events.append({"type": "response.output_item.added", "item": start, **place})
            events.extend({"item_id": start["id"], **place, **each} for each in deltas)
            output.append(start | whole)
            events.append({"type": "response.output_item.done", "item": output[-1], **place})

        if turn.thinks:
            add(
                {"type": "reasoning", "id": "rs_1", "summary": []},
                [],
                {"encrypted_content": SIGNATURE},
            )
        if turn.text:
            piece = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
            add(
                {"type": "message", "id": "msg_1", "role": "assistant", "content": []},
                [piece | {"delta": each} for each in turn.text.partition(" ") if each],
                {"content": [{"type": "output_text", "text": turn.text, "annotations": []}]},
            )
        for index, (name, arguments) in enumerate(turn.calls):
            ids = {"id": f"fc_{index}", "call_id": f"call_{index}"}
            piece = {"type": "response.function_call_arguments.delta"}
            add(
                {"type": "function_call", "name": name, "arguments": "", **ids},
                [piece | {"delta": each} for each in json.dumps(arguments).partition(":")],
                {"arguments": json.dumps(arguments)},
            )
        usage = {
            "input_tokens": 100,
            "input_tokens_details": {"cached_tokens": 40},
            "output_tokens": 7,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 107,
        }
        status = "incomplete" if turn.cut else "completed"
        details = {"reason": "max_output_tokens"} if turn.cut else None
        end = {"status": status, "incomplete_details": details, "output": output, "usage": usage}
        events.append({"type": f"response.{status}", "response": response | end})
        events = [each | {"sequence_number": number} for number, each in enumerate(events)]
        return named_events(events[:-3] if turn.broken else events)

    def tools(self, body):
        return {each["name"]: each["parameters"] for each in body["tools"]}

    def calls(self, body):
        calls = self._items(body, "function_call")
        return [(each["name"], json.loads(each["arguments"])) for each in calls]

    def is_paired(self, body):
        asked = [each["call_id"] for each in self._items(body, "function_call")]
        return asked == [each["call_id"] for each in self._items(body, "function_call_output")]

    def image(self, data):
        return f'"image_url": "data:image/png;base64,{data}"'

    def _items(self, body, kind):
        return [each for each in body["input"] if each.get("type") == kind]


class Anthropic:
    model = "anthropic:claude-sonnet-4-6"
    path = "/v1/messages"
    suffix = ""
    key_header = "authorization", "Bearer {}"
    rules = "anthropic"
    returned = SIGNATURE
    overflow = 400, "prompt is too long: 210000 tokens > 200000 maximum"

    def stream(self, turn):
        usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        message |= {"model": "claude-sonnet-4-6", "usage": usage}
        blocks = []
        if turn.thinks:
            deltas = [
                {"type": "thinking_delta", "thinking": REASONING},
                {"type": "signature_delta", "signature": SIGNATURE},
            ]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if turn.text:
            deltas = [{"type": "text_delta", "text": each} for each in turn.text.partition(" ")]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for index, (name, arguments) in enumerate(turn.calls):
            pieces = json.dumps(arguments).partition(":")
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in pieces]
            start = {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}}
            blocks.append((start, deltas))
        events = [{"type": "message_start", "message": message}, {"type": "ping"}]
        for index, (start, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        if turn.broken:
            return named_events(events[:-2])
        reason = "max_tokens" if turn.cut else "tool_use" if turn.calls else "end_turn"
        end = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}
        return named_events([*events, {"type": "message_delta", **end}, {"type": "message_stop"}])

    def tools(self, body):
        return {each["name"]: each["input_schema"] for each in body["tools"]}

    def calls(self, body):
        return [(each["name"], each["input"]) for each in self._blocks(body, "tool_use")]

    def is_paired(self, body):
        asked = [each["id"] for each in self._blocks(body, "tool_use")]
        return asked == [each["tool_use_id"] for each in self._blocks(body, "tool_result")]

    def image(self, data):
        return f'"data": "{data}"'

    def _blocks(self, body, kind):
        blocks = [block for each in body["messages"] for block in each["content"]]
        return [block for block in blocks if block["type"] == kind]


class Gemini:
    model = "google:gemini-2.5-flash"
    path = "/v1beta/models/gemini-2.5-flash:streamGenerateContent"
    suffix = ""
    key_header = "x-goog-api-key", "{}"
    rules = "gemini"
    returned = SIGNATURE
    overflow = 400, "The input token count (1200000) exceeds the maximum number of tokens allowed."

    def stream(self, turn):
        parts = [{"text": piece} for piece in turn.text.partition(" ") if piece]
        calls = [{"functionCall": {"name": name, "args": args}} for name, args in turn.calls]
        if turn.thinks:
            calls[0]["thoughtSignature"] = SIGNATURE
        candidates = [{"content": {"role": "model", "parts": [part]}} for part in parts + calls]
        if not turn.broken:
            candidates[-1]["finishReason"] = "MAX_TOKENS" if turn.cut else "STOP"
        usage = {"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 7}
        rest = {"modelVersion": "gemini-2.5-flash", "responseId": "r1", "usageMetadata": usage}
        return Chunks([{"candidates": [each], **rest} for each in candidates])

    def tools(self, body):
        declared = [each for tool in body["tools"] for each in tool["functionDeclarations"]]
        return {
            each["name"]: each.get("parametersJsonSchema") or each["parameters_json_schema"]
            for each in declared
        }

    def calls(self, body):
        return [(each["name"], each["args"]) for each in self._parts(body, "functionCall")]

    def is_paired(self, body):
        asked = [each["name"] for each in self._parts(body, "functionCall")]
        return asked == [each["name"] for each in self._parts(body, "functionResponse")]

    def image(self, data):
        return f'"data": "{data}"'

    def _parts(self, body, kind):
        return [part[kind] for each in body["contents"] for part in each["parts"] if kind in part]


_DETAIL = {"type": "reasoning.encrypted", "data": SIGNATURE, "format": "unknown", "index": 0}

CHAT_FORMATS = {
    "compatible": Chat("openai-chat:some-model"),
    "deepseek": Chat("deepseek:deepseek-v4-pro"),
    "qwen": Chat("qwen:qwen-plus"),
    "openrouter": Chat("openrouter:openai/gpt-5", {"reasoning_details": [_DETAIL]}, SIGNATURE),
    "ollama": Chat("ollama:qwen3:8b", {"reasoning": REASONING}),
}
FORMATS = CHAT_FORMATS | {"responses": Responses(), "anthropic": Anthropic(), "gemini": Gemini()}
