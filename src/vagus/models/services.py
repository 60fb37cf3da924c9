"""The providers that Vagus knows by name: where each is, how it is signed in to, and its quirks."""

from urllib.parse import urlsplit

from msgspec import Struct


class Service(Struct, frozen=True, kw_only=True):
    """What `PROVIDER` stands for in a model's name."""

    title: str
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    url: str | None = None  # None: its library knows it, or it has no usual one
    china_url: str | None = None  # accounts in mainland China are apart from the others
    example_url: str | None = None  # it is given if the user must name an address
    self_hosted: bool = False  # it needs no key, and its window depends on how it was started
    own_client: bool = False  # Vagus's Chat Completions client serves it, and not `pydantic_ai`
    describes_models: bool = False  # its list of models gives their windows
    extra: str | None = None  # of Vagus, with the library that it needs
    sign_in: str = ""  # what to do, if it can use the cloud's own credentials in place of a key


_OPENAI = Service(title="OpenAI", key_variables=("OPENAI_API_KEY",), url_variable="OPENAI_BASE_URL")

SERVICES = {
    "anthropic": Service(
        title="Anthropic", key_variables=("ANTHROPIC_API_KEY",), url_variable="ANTHROPIC_BASE_URL"
    ),
    "openai": _OPENAI,
    "openai-responses": _OPENAI,
    "google": Service(
        title="Google Gemini",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        url_variable="GOOGLE_GEMINI_BASE_URL",
    ),
    "deepseek": Service(title="DeepSeek", key_variables=("DEEPSEEK_API_KEY",)),
    "alibaba": Service(
        title="Qwen (通义千问)",
        key_variables=("DASHSCOPE_API_KEY", "ALIBABA_API_KEY"),
        china_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
    ),
    "moonshotai": Service(
        title="Kimi",
        key_variables=("MOONSHOT_API_KEY", "MOONSHOTAI_API_KEY"),
        url_variable="MOONSHOTAI_BASE_URL",
        china_url="https://api.moonshot.cn/v1",
        describes_models=True,
    ),
    "zai": Service(
        title="GLM (智谱)",
        key_variables=("ZAI_API_KEY", "ZHIPUAI_API_KEY"),
        china_url="https://open.bigmodel.cn/api/paas/v4",
    ),
    "openrouter": Service(
        title="OpenRouter", key_variables=("OPENROUTER_API_KEY",), describes_models=True
    ),
    "groq": Service(
        title="Groq",
        key_variables=("GROQ_API_KEY",),
        url="https://api.groq.com/openai/v1",
        own_client=True,
        describes_models=True,
    ),
    "mistral": Service(
        title="Mistral",
        key_variables=("MISTRAL_API_KEY",),
        url="https://api.mistral.ai/v1",
        own_client=True,
        describes_models=True,
    ),
    "xai": Service(
        title="xAI", key_variables=("XAI_API_KEY",), url="https://api.x.ai/v1", own_client=True
    ),
    "azure": Service(
        title="Azure OpenAI",
        key_variables=("AZURE_OPENAI_API_KEY",),
        url_variable="AZURE_OPENAI_ENDPOINT",
        example_url="https://RESOURCE.openai.azure.com",
    ),
    "bedrock": Service(
        title="Amazon Bedrock",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        extra="bedrock",
        sign_in="Set AWS_REGION, and either AWS_BEARER_TOKEN_BEDROCK or AWS credentials.",
    ),
    "google-cloud": Service(
        title="Google Vertex AI",
        sign_in="Set GOOGLE_CLOUD_PROJECT and run `gcloud auth application-default login`, "
        'or give an "apiKey".',
    ),
    "ollama": Service(
        title="Ollama",
        key_variables=("OLLAMA_API_KEY",),
        url_variable="OLLAMA_BASE_URL",
        url="http://localhost:11434/v1",
        self_hosted=True,
    ),
    "lmstudio": Service(
        title="LM Studio",
        key_variables=("LM_API_TOKEN",),
        url="http://localhost:1234/v1",
        self_hosted=True,
        own_client=True,
    ),
    "vllm": Service(
        title="vLLM",
        key_variables=("VLLM_API_KEY",),
        url_variable="VLLM_BASE_URL",
        url="http://localhost:8000/v1",
        self_hosted=True,
    ),
    "llamacpp": Service(
        title="llama.cpp",
        key_variables=("LLAMA_API_KEY",),
        url="http://localhost:8080/v1",
        self_hosted=True,
        own_client=True,
    ),
    "openai-chat": Service(
        title="Another OpenAI-compatible server",
        key_variables=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
        own_client=True,
    ),
}

_ALIASES = {
    **dict.fromkeys(("gemini", "google-gla"), "google"),
    **dict.fromkeys(("vertex", "vertexai", "vertex-ai", "google-vertex"), "google-cloud"),
    **dict.fromkeys(("qwen", "dashscope"), "alibaba"),
    **dict.fromkeys(("kimi", "moonshot"), "moonshotai"),
    **dict.fromkeys(("glm", "zhipu", "zhipuai"), "zai"),
    **dict.fromkeys(("llama.cpp", "llama-cpp"), "llamacpp"),
    "azure-openai": "azure",
    "grok": "xai",
    "lm-studio": "lmstudio",
}


def canonical_kind(provider: str) -> str:
    """Return the one name of a provider that has several, such as `alibaba` for `Qwen`."""
    spelling = provider.strip().lower().replace("_", "-")
    return _ALIASES.get(spelling, spelling)


def is_service(kind: str, url: str | None, wanted: str, domain: str) -> bool:
    """Tell whether a model is at a certain service, by its provider's name or by its address."""
    return kind == wanted or f".{urlsplit(url or '').hostname}".endswith(f".{domain}")
