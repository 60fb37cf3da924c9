"""A stdio server to put behind the gateway: `upstream.py ERA [LABEL]`, where ERA is new or old.

It has what the conformance suite's scenarios call for, and tools that show what reached it.
A tool that needs input is a generator, which yields its requests and is sent their answers.
"""

import inspect
import json
import os
import sys
import threading
import time
import uuid
from concurrent.futures import Future

NEW = sys.argv[1] == "new"
LABEL = sys.argv[2] if len(sys.argv) > 2 else sys.argv[1]
KEY = "io.modelcontextprotocol/"
TASKS = KEY + "tasks"
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
SILENCE = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA="
IMAGE = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
ROOTS = {"method": "roots/list", "params": {}}
RESOURCES = {
    "test://static-text": {"text": f"Text from {LABEL}."},
    "test://static-binary": {"blob": PIXEL, "mimeType": "image/png"},
    "test://watched-resource": {"text": "Watched."},
}

tools, prompts, paused, questions, listeners, tasks = {}, {}, {}, {}, {}, {}
seen = {"waiting": [], "cancelled": [], "notes": [], "subscribed": []}
writing = threading.Lock()


class Failure(Exception):
    pass


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "In."}}


def form(message, **fields):
    schema = {"type": "object", "properties": fields or {"name": {"type": "string"}}}
    return {
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": schema},
    }


def sample(prompt):
    params = {"messages": [{"role": "user", "content": text(prompt)}], "maxTokens": 50}
    return {"method": "sampling/createMessage", "params": params}


def asks(*rounds):
    def run(call):
        answers = []
        for requests in rounds:
            answers.append((yield requests))
        return [text({"state-ok": answers})]

    return run


def announce(method, **params):
    if not NEW:
        send(method=method, params=params)
    for id in list(listeners):
        send(method=method, params=params | {"_meta": {KEY + "subscriptionId": id}})


def tool(run):
    tools[run.__name__] = run
    return run


def declared(call):
    return call.get("_meta", {}).get(KEY + "clientCapabilities", {})


@tool
def echo(call):
    return {"content": [text(call["arguments"].get("text", ""))], "_meta": {"mine": 1}, "novel": 2}


@tool
def inspect_call(call):
    token = os.environ.get("TOKEN")
    tokens = {"token": token, "token_backwards": token and token[::-1]}  # which no mask hides
    return [text({"call": call, "pid": os.getpid(), **tokens, **seen})]


@tool
def note(call):
    seen["notes"].append(call["arguments"]["text"])
    return [text(seen["notes"])]


@tool
def wait(call):
    """Reports progress, and then waits until a file exists."""
    seen["waiting"].append(call["id"])
    token = call["_meta"]["progressToken"]
    send(method="notifications/progress", params={"progressToken": token, "progress": 1})
    while not os.path.exists(call["arguments"].get("until", "")):
        time.sleep(0.02)
    return [text("waited")]


@tool
def touch(call):
    announce("notifications/resources/updated", uri=call["arguments"]["text"])
    return []


@tool
def modern(call):
    link = {"type": "resource_link", "uri": "test://static-text", "name": "text"}
    return {"content": [link, *tools["test_audio_content"](call)], "structuredContent": [1, 2]}


def start_task(seconds=0, inputs=None, **ending):
    """A task that ends with `ending` once its time is up and its input requests are answered."""
    id = uuid.uuid4().hex
    times = dict.fromkeys(("createdAt", "lastUpdatedAt"), "2026-01-01T00:00:00Z")
    task = {"taskId": id, "ttlMs": 60_000, "pollIntervalMs": 50, "status": "working", **times}
    ending = ending or {"result": {"content": [text("job done")]}}
    ending["status"] = "failed" if "error" in ending else "completed"
    tasks[id] = (task, time.monotonic() + seconds, dict(inputs or {}), ending)
    return task | {"resultType": "task"}


def state_of(id):
    task, due, inputs, ending = tasks[id]
    if task["status"] == "working" and inputs:
        return task | {"status": "input_required", "inputRequests": inputs}
    if task["status"] == "working" and time.monotonic() >= due:
        task |= ending
    return task


def has_tasks(call):
    return TASKS in declared(call).get("extensions", {})


@tool
def slow_compute(call):
    seconds = call["arguments"].get("seconds", 0)
    return start_task(seconds) if has_tasks(call) else [text("job done")]


@tool
def failing_job(call):
    if not has_tasks(call):
        raise Failure(-32021, "Tasks?", {"requiredCapabilities": {"extensions": {TASKS: {}}}})
    return start_task(result={"content": [text("It failed.")], "isError": True})


@tool
def test_tool_with_task(call):
    answers = yield NAME
    return start_task(result={"content": [text(answers)]})


@tool
def test_tool_with_progress(call):
    for done in (0, 50, 100):
        report = {"progressToken": call["_meta"]["progressToken"], "progress": done, "total": 100}
        send(method="notifications/progress", params=report)
        time.sleep(0.05)
    return [text("Done.")]


@tool
def test_tool_with_logging(call):
    for stage in ("started", "processing data", "completed"):
        if not NEW or KEY + "logLevel" in call["_meta"]:
            send(method="notifications/message", params={"level": "info", "data": f"Tool {stage}"})
        time.sleep(0.02)
    return [text("Logged.")]


@tool
def test_missing_capability(call):
    if "sampling" not in declared(call):
        raise Failure(-32021, "It needs sampling.", {"requiredCapabilities": {"sampling": {}}})
    return [text("Sampling is there.")]


@tool
def test_trigger_tool_change(call):
    tools[f"added_{len(tools)}"] = echo
    announce("notifications/tools/list_changed")
    return [text("Added.")]


@tool
def test_trigger_prompt_change(call):
    prompts[f"added_{len(prompts)}"] = prompts["test_simple_prompt"]
    announce("notifications/prompts/list_changed")
    return [text("Added.")]


@tool
def test_input_required_result_capabilities(call):
    primitives = {"elicitation": form("Who?"), "sampling": sample("Hello?")}
    return asks({name: each for name, each in primitives.items() if name in declared(call)})(call)


def choices(**titles):
    return [{"const": value, "title": title} for value, title in titles.items()]


STRING = {"type": "string"}
OPTIONS = STRING | {"enum": ["option1", "option2", "option3"]}
TITLED = choices(value1="First", value2="Second", value3="Third")
DEFAULTS = {
    "name": STRING | {"default": "John Doe"},
    "age": {"type": "integer", "default": 30},
    "score": {"type": "number", "default": 95.5},
    "status": STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
    "verified": {"type": "boolean", "default": True},
}
ENUMS = {
    "untitledSingle": OPTIONS,
    "titledSingle": STRING | {"oneOf": TITLED},
    "legacyEnum": STRING | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["1", "2", "3"]},
    "untitledMulti": {"type": "array", "items": OPTIONS},
    "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
}
NAME, CONFIRM = {"user_name": form("Name?")}, {"confirm": form("Sure?", ok={"type": "boolean"})}
ROUNDS = {
    "elicitation": [NAME],
    "sampling": [{"capital_question": sample("The capital of France?")}],
    "list_roots": [{"client_roots": ROOTS}],
    "request_state": [CONFIRM],
    "tampered_state": [CONFIRM],
    "multiple_inputs": [NAME | {"greeting": sample("Greet."), "client_roots": ROOTS}],
    "multi_round": [{"step1": form("Name?")}, {"step2": form("Colour?", color=STRING)}],
}
tools |= {f"test_input_required_result_{name}": asks(*each) for name, each in ROUNDS.items()}
tools |= {
    "test_simple_text": lambda _: [text("Simple.")],
    "test_image_content": lambda _: [IMAGE],
    "test_audio_content": lambda _: [{"type": "audio", "data": SILENCE, "mimeType": "audio/wav"}],
    "test_embedded_resource": lambda _: [embedded("test://embedded-resource")],
    "test_multiple_content_types": lambda _: [text("Mixed."), IMAGE, embedded("test://mixed")],
    "test_error_handling": lambda _: {"content": [text("It failed.")], "isError": True},
    "test_logging_tool": test_tool_with_logging,
    "test_sampling": asks({"reply": sample("Say something.")}),
    "test_elicitation": asks({"user": form("Who?", username=STRING, email=STRING)}),
    "test_streaming_elicitation": asks(NAME),
    "test_elicitation_sep1034_defaults": asks({"user": form("Defaults.", **DEFAULTS)}),
    "test_elicitation_sep1330_enums": asks({"user": form("Enums.", **ENUMS)}),
    "regional": echo,
    "greet": lambda call: [text(f"Hello, {call['arguments'].get('name')}!")],
    "slow_job": lambda _: start_task(),
    "protocol_error_job": lambda _: start_task(error={"code": -32603, "message": "It broke."}),
    "confirm_delete": lambda _: start_task(inputs=CONFIRM),
    "multi_input": lambda _: start_task(inputs=NAME | CONFIRM),
}
prompts |= {
    "test_simple_prompt": lambda _: [text("A prompt.")],
    "test_prompt_with_arguments": lambda call: [text(call["arguments"])],
    "test_prompt_with_embedded_resource": lambda call: [embedded(call["arguments"]["resourceUri"])],
    "test_prompt_with_image": lambda _: [IMAGE, text("Look.")],
    "test_input_required_result_prompt": asks({"user_context": form("Context?", context=STRING)}),
}


def ask_now(request):
    id = uuid.uuid4().hex
    questions[id] = Future()
    send(id=id, **request)
    answer = questions[id].result()
    if "error" in answer:
        raise Failure(-32000, f"Refused: {answer['error']['message']}", None)
    return answer["result"]


def run(function, call):
    """Its blocks, or a whole result."""
    work, wanted = paused.pop(call.get("requestState"), (None, None))
    work = work or function(call)
    if not inspect.isgenerator(work):
        return work
    try:
        wanted = wanted or next(work)
        while not NEW:
            wanted = work.send({key: ask_now(each) for key, each in wanted.items()})
        given = call.get("inputResponses")
        if isinstance(given, dict) and all(isinstance(given.get(key), dict) for key in wanted):
            wanted = work.send({key: given[key] for key in wanted})
    except StopIteration as end:
        return end.value
    paused[state := uuid.uuid4().hex] = (work, wanted)
    return {"resultType": "input_required", "inputRequests": wanted, "requestState": state}


def listed(name):
    fields = {"text": STRING | ({"x-mcp-header": "Text"} if name == "regional" else {})}
    return {
        "name": name,
        "description": name,
        "inputSchema": {"type": "object", "properties": fields},
    }


def answer(id, method, params):
    changing = {"listChanged": True}
    capabilities = {"tools": changing, "prompts": changing, "logging": {}, "completions": {}}
    greeting = {"capabilities": capabilities | {"resources": changing | {"subscribe": True}}}
    match method:
        case "server/discover" if NEW:
            greeting["capabilities"]["extensions"] = {TASKS: {}}
            return greeting | {"supportedVersions": ["2026-07-28"], "instructions": "Be brief."}
        case "initialize" if not NEW:
            about = {"name": LABEL, "version": "1"}
            return greeting | {"protocolVersion": "2025-11-25", "serverInfo": about}
        case "subscriptions/listen":
            listeners[id] = params["notifications"]
            agreed = {"notifications": listeners[id], "_meta": {KEY + "subscriptionId": id}}
            return send(method="notifications/subscriptions/acknowledged", params=agreed)
        case "tools/list":  # in pages of 20
            start = int(params.get("cursor", 0))
            more = {"nextCursor": str(start + 20)} if start + 20 < len(tools) else {}
            return {"tools": list(map(listed, list(tools)[start : start + 20]))} | more
        case "prompts/list":
            return {"prompts": [{"name": name, "description": name} for name in prompts]}
        case "resources/list":
            return {"resources": [{"uri": u, "name": u, "description": u} for u in RESOURCES]}
        case "resources/templates/list":
            return {
                "resourceTemplates": [{"uriTemplate": "test://template/{id}/data", "name": "t"}]
            }
        case "resources/read":
            uri = params["uri"]
            if uri not in RESOURCES and not uri.startswith("test://template/"):
                raise Failure(-32602 if NEW else -32002, "No such resource.", {"uri": uri})
            content = {"uri": uri, "mimeType": "text/plain"} | RESOURCES.get(uri, {"text": uri})
            return {"contents": [content]}
        case "tools/call":
            done = run(tools[params["name"]], params | {"id": id})
            return {"content": done} if isinstance(done, list) else done
        case "prompts/get":
            done = run(prompts[params["name"]], params)
            if isinstance(done, dict):
                return done
            return {"messages": [{"role": "user", "content": block} for block in done]}
        case "completion/complete":
            return {"completion": {"values": [params["argument"]["value"] + "is"]}}
        case "tasks/get":
            return state_of(params["taskId"])
        case "tasks/update":
            for key in params["inputResponses"]:
                tasks[params["taskId"]][2].pop(key, None)
            return {}
        case "tasks/cancel":
            if state_of(params["taskId"])["status"] in ("working", "input_required"):
                tasks[params["taskId"]][0]["status"] = "cancelled"
            return {}
        case "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe":
            return {}
    raise Failure(-32601, "Method not found", None)


def serve(id, method, params):
    try:
        if (result := answer(id, method, params)) is not None:
            send(id=id, result={"resultType": "complete"} | result if NEW else result)
    except Failure as failure:
        send(id=id, error=dict(zip(("code", "message", "data"), failure.args, strict=True)))


for line in sys.stdin:
    message = json.loads(line)
    if "method" not in message:
        questions[message["id"]].set_result(message)
    elif "id" in message:
        request = (message["id"], message["method"], message.get("params", {}))
        threading.Thread(target=serve, args=request, daemon=True).start()
    elif message["method"] == "notifications/cancelled":
        seen["cancelled"].append(message["params"]["requestId"])
        listeners.pop(message["params"]["requestId"], None)
