import os

import pytest

_PROVIDER_WORDS = (
    "ANTHROPIC",
    "OPENAI",
    "GEMINI",
    "GOOGLE_",
    "DEEPSEEK",
    "OPENROUTER",
    "OLLAMA",
    "DASHSCOPE",
    "ALIBABA",
    "AWS_",
    "AZURE_",
    "MOONSHOT",
    "VLLM_",
    "LM_API_TOKEN",
    "API_KEY",
    "HF_TOKEN",
    "VAGUS_MODEL",
    "OTEL_",
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_configure():
    """No test may reach a real provider, or the developer's own keyring and skills."""
    for name in list(os.environ):
        if any(word in name for word in _PROVIDER_WORDS):
            del os.environ[name]
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    os.environ["VAGUS_SKILLS"] = ""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_collection_modifyitems(config, items):
    if config.getoption("--full"):
        return
    for item in items:
        if item.get_closest_marker("full"):
            item.add_marker(pytest.mark.skip(reason="left to scripts/test --full"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A new, empty Vagus home for each test."""
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("VAGUS_HOME", str(path))
    return path
