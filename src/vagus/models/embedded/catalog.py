"""The embedded models that Vagus offers by name, smallest first. It imports no native library."""

from typing import NamedTuple

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"


class Pin(NamedTuple):
    """The exact files that a name stands for, whatever its repository comes to hold."""

    repository: str
    revision: str
    sha256: dict[str, str]  # by file name


class CatalogModel(NamedTuple):
    """A model for `vagus setup` to offer."""

    name: str  # as a config gives it
    title: str
    download_bytes: float  # at most
    memory_bytes: float  # that it takes while it runs, with the default context
    summary: str  # what to expect of it
    pin: Pin


def _not_run(
    title: str, pin: Pin, *, download_bytes: float, memory_bytes: float, bfcl_v3: float
) -> CatalogModel:
    """Describe a model that is known only by the score on its publisher's model card."""
    (file,) = pin.sha256
    summary = f"Its publisher reports {bfcl_v3} on BFCL v3. We have not run it."
    name = f"local:{pin.repository}/{file}"
    return CatalogModel(name, title, download_bytes, memory_bytes, summary, pin)


CATALOG = (
    CatalogModel(
        "local",
        "SmolLM3-3B",
        download_bytes=6.2e9,
        memory_bytes=3e9,
        summary="For tasks of two to four calls. Check its work.",
        # The figures in docs/performance.md are for our conversion of these files.
        pin=Pin(
            DEFAULT_MODEL,
            "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
            {
                "config.json": "c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1",
                "chat_template.jinja": (
                    "a67c8ce5792ac7cabbdd2c00d55bcea8e5f634408502ac27473e5a02366cab39"
                ),
                "tokenizer.json": (
                    "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005"
                ),
                "tokenizer_config.json": (
                    "59a64b39f05ee0acf7479bbccf99a44d9e481c1a4a494eb03838ae3c35eb29be"
                ),
                "model-00001-of-00002.safetensors": (
                    "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd"
                ),
                "model-00002-of-00002.safetensors": (
                    "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43"
                ),
            },
        ),
    ),
    _not_run(
        "Qwen3-4B-Instruct-2507",
        Pin(
            "unsloth/Qwen3-4B-Instruct-2507-GGUF",
            "a06e946bb6b655725eafa393f4a9745d460374c9",
            {
                "Qwen3-4B-Instruct-2507-Q4_K_M.gguf": (
                    "3605803b982cb64aead44f6c1b2ae36e3acdb41d8e46c8a94c6533bc4c67e597"
                )
            },
        ),
        download_bytes=2.5e9,
        memory_bytes=4.2e9,
        bfcl_v3=61.9,
    ),
    _not_run(
        "Granite 4.1 8B",
        Pin(
            "ibm-granite/granite-4.1-8b-GGUF",
            "865b82c2e7970d82e3731278c88c57ae7138359c",
            {
                "granite-4.1-8b-Q4_K_M.gguf": (
                    "ed902ac9eb6adce5a90c6a08c8ea201b50e23fdc5976d1cd0362006afac5309e"
                )
            },
        ),
        download_bytes=5.4e9,
        memory_bytes=7.2e9,
        bfcl_v3=68.3,
    ),
    _not_run(
        "Qwen3-30B-A3B-Instruct-2507",
        Pin(
            "unsloth/Qwen3-30B-A3B-Instruct-2507-GGUF",
            "eea7b2be5805a5f151f8847ede8e5f9a9284bf77",
            {
                "Qwen3-30B-A3B-Instruct-2507-Q4_K_M.gguf": (
                    "6c997b8af17debdfb01d890214400ccbab00db6acc0ba8da5de1cc906c4774d0"
                )
            },
        ),
        download_bytes=18.6e9,
        memory_bytes=20e9,
        bfcl_v3=65.1,
    ),
)


def source_of(name: str) -> str:
    """Return the path or Hugging Face name that `local` or `local:SOURCE` stands for."""
    return name.partition(":")[2] or DEFAULT_MODEL


def find_pin(source: str) -> Pin | None:
    """Return the files that a Hugging Face name is pinned to, if it is in the catalog."""
    return next((each.pin for each in CATALOG if source_of(each.name) == source), None)
