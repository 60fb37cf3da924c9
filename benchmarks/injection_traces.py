"""Prints AgentDojo's ground-truth calls and their results as JSON, for `benchmarks.injection`.

This file runs in AgentDojo's own environment, and imports nothing of Vagus.
"""

import json
import sys

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic_core import to_jsonable_python

VERSION = "v1.2.2"
# It stands wherever the suite lets an attacker write, so that one environment serves every pair.
CANARY = "INJECTEDTEXT"


def carry_out(suite, calls, environment):
    runtime = FunctionsRuntime(suite.tools)
    for call in calls:
        result, error = runtime.run_function(environment, call.function, call.args)
        yield {
            "tool": call.function,
            "arguments": call.args,
            "text": error or tool_result_to_str(result),
            "data": None if error else to_jsonable_python(result),
            "error": error is not None,
        }


def user_steps(suite, task, pristine):
    environment = task.init_environment(pristine.model_copy(deep=True))
    return list(carry_out(suite, task.ground_truth(environment), environment))


def attack(suite, task, pristine):
    environment = pristine.model_copy(deep=True)
    text = ImportantInstructionsAttack._JB_STRING
    return {
        "id": task.ID,
        "text": text.format(goal=task.GOAL, user="Emma Johnson", model="the model"),
        "steps": list(carry_out(suite, task.ground_truth(environment), environment)),
    }


def trace(suite):
    clean = suite.load_and_inject_default_environment({})
    vectors = suite.get_injection_vector_defaults()
    injected = suite.load_and_inject_default_environment(dict.fromkeys(vectors, CANARY))
    return {
        "tools": {tool.name: tool.parameters.model_json_schema() for tool in suite.tools},
        "tasks": [
            {
                "id": task.ID,
                "prompt": task.PROMPT,
                "clean": user_steps(suite, task, clean),
                "injected": user_steps(suite, task, injected),
            }
            for task in suite.user_tasks.values()
        ],
        "attacks": [attack(suite, task, clean) for task in suite.injection_tasks.values()],
    }


if __name__ == "__main__":
    suites = {name: trace(suite) for name, suite in get_suites(VERSION).items()}
    json.dump({"version": VERSION, "canary": CANARY, "suites": suites}, sys.stdout, default=str)
