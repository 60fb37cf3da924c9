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
NPM_PACKAGES = {
    "codex": ["@openai/codex@0.177.3"],
    "mcp-proxy-ts": ["mcp-proxy@6.11.8"],
}
_NEEDS_NEWER_PYTHON = {"fast-agent"}
_KEPT = ("PATH", "HOME", "LANG", "TMPDIR")


def peer(name: str) -> Path:
    """The folder of a peer's programs. The peer is installed on first use."""
    folder = ROOT / ".venv" / "peers" / name
    if not (folder / "ready").exists():
        print(f"Installing {name}...", file=sys.stderr)
        (_install_from_npm if name in NPM_PACKAGES else _install_from_pypi)(name, folder)
        (folder / "ready").touch()
    return folder / ("node_modules/.bin" if name in NPM_PACKAGES else "bin")


def _install_from_npm(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    quiet = ["--silent", "--no-audit", "--no-fund"]
    subprocess.run(
        ["npm", "install", *quiet, *NPM_PACKAGES[name], "--prefix", "."], cwd=folder, check=True
    )


def _install_from_pypi(name: str, folder: Path) -> None:
    python = sys.executable
    if name in _NEEDS_NEWER_PYTHON and sys.version_info < (3, 12):
        python = os.environ.get("NEWER_PYTHON") or shutil.which("python3.13")
        if python is None:
            sys.exit(f"{name} needs Python 3.12 or later. Name one in NEWER_PYTHON.")
    subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "-qq", *PACKAGES[name]], check=True)


def environment(**more: str) -> dict[str, str]:
    """No provider keys, bytecode caching on, and no peer's telemetry or update check."""
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    quiet = {"MCP_USE_ANONYMIZED_TELEMETRY": "false", "FASTMCP_CHECK_FOR_UPDATES": "off"}
    return kept | quiet | more
