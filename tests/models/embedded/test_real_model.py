"""Real, small models from the hub, through every step that the default one takes."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from vagus.config.sections import ModelConfig
from vagus.models.embedded.model import open_embedded
from vagus.models.model import CompletionRequest, ToolReturn, ToolSpec, UserTurn

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def kill_while(step):
    program = f"from vagus.models.embedded.weights import obtain; obtain({NAME!r})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as process:
        for line in process.stderr:
            words = line.decode().split()
            if words[:1] == [step] and words[1].endswith("%") and int(words[1][:-1]) >= 10:
                process.kill()
                return
    pytest.fail(f"It never reported {step}")


@pytest.mark.full
@pytest.mark.timeout(600)
async def test_a_model_killed_in_download_and_in_conversion_then_answers_and_calls(cache):
    for step in ("Downloading", "Converting"):
        kill_while(step)
        assert not list(cache.rglob("*.gguf"))

    model = await open_embedded(ModelConfig(name=f"local:{NAME}", settings={"threads": 1}))
    try:
        assert not list(cache.rglob("*.partial"))

        shown = []
        question = UserTurn("What is the capital of France?")
        reply = await model.reply(
            CompletionRequest(history=(question,), max_tokens=30), shown.append
        )
        assert "Paris" in reply.text  # which a wrong conversion does not know
        assert "".join(shown).strip() == reply.text

        tool = ToolSpec("files__read_file", "Read a text file.", SCHEMA)
        request = CompletionRequest(
            tools=(tool,), history=(UserTurn("Read a.txt."),), max_tokens=200
        )
        call, *_ = (await model.reply(request, shown.append)).calls
        assert (call.tool, list(call.arguments), call.flaw) == (tool.name, ["path"], None)
    finally:
        await model.close()


@pytest.mark.full
@pytest.mark.timeout(600)
async def test_a_model_trained_for_tools_calls_one_in_its_own_format_and_uses_the_result():
    config = ModelConfig(name="local:ibm-granite/granite-4.0-350m", settings={"threads": 1})
    model = await open_embedded(config)
    try:
        tool = ToolSpec("files__read_file", "Read a text file.", SCHEMA)
        question = UserTurn("Read notes.txt and tell me when the launch is.")
        request = CompletionRequest(tools=(tool,), history=(question,), max_tokens=60)
        reply = await model.reply(request, lambda _: None)
        (call,) = reply.calls
        assert (call.tool, call.arguments) == (tool.name, {"path": "notes.txt"})
        assert reply.usage.input_tokens < 400  # the built-in format's examples alone take more

        result = ToolReturn(call.id, tool.name, "The launch is on 14 March.")
        answer = await model.reply(replace(request, history=(question, reply, result)), print)
        assert "14" in answer.text
    finally:
        await model.close()
