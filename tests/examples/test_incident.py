import pytest

from tests.support import examples
from tests.support.scripted_model import ScriptedServer, call


@pytest.mark.full
def test_an_incident_is_explained_through_the_gateway(tmp_path, capfd):
    def explain(request):
        return "\n".join(each["content"] for each in request["messages"] if each["role"] == "tool")

    tools = ("monitoring__slow_periods", "logs__read_log")
    with ScriptedServer([[call(tool, service="payment") for tool in tools], explain]) as model:
        example = examples.Example("incident", tmp_path, model.config)
        examples.incident(example)
    assert "02:30: 4700 ms" in example.events[-1]["answer"]
    audit = [line for line in capfd.readouterr().err.splitlines() if "ada" in line]
    assert all(any(tool in line for line in audit) for tool in tools)
