"""Other products, each in an environment of its own, and how any program is run for timing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
VAGUS = Path(sys.executable).parent / "vagus"
ECHO_SERVER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("echo_server.py"))]

PACKAGES = {
    "pydantic-ai": ["pydantic-ai-slim[openai,mcp]==2.82.0"],
    "mcp-use": ["mcp-use==1.7.1", "langchain-openai==1.8.11"],
    "fast-agent": ["fast-agent-mcp==0.10.48"],
    "fastmcp": ["fastmcp==4.2.10", "uvloop", "httptools"],
    "mcp-proxy": ["mcp-proxy==0.13.0", "uvloop", "httptools"],
}
_NEEDS_NEWER_PYTHON = {"fast-agent"}
_KEPT = ("PATH", "HOME", "LANG", "TMPDIR")


def peer(name: str) -> Path:
    """The `bin` folder of a peer's environment, which is made on first use."""
    folder = ROOT / ".venv" / "peers" / name
    if not (folder / "ready").exists():
        python = sys.executable
        if name in _NEEDS_NEWER_PYTHON and sys.version_info < (3, 12):
            python = os.environ.get("NEWER_PYTHON") or shutil.which("python3.13")
            if python is None:
                sys.exit(f"{name} needs Python 3.12 or later. Name one in NEWER_PYTHON.")
        print(f"Installing {name}...", file=sys.stderr)
        subprocess.run([python, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "-qq", *PACKAGES[name]], check=True)
        (folder / "ready").touch()
    return folder / "bin"


def environment(**more: str) -> dict[str, str]:
    """No provider keys, bytecode caching on, and no peer's telemetry or update check."""
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    quiet = {"MCP_USE_ANONYMIZED_TELEMETRY": "false", "FASTMCP_CHECK_FOR_UPDATES": "off"}
    return kept | quiet | more
