"""The other programs that the full tests run against. Most go under `.venv/programs`."""

import os
import shutil
import sys
from pathlib import Path

import wine
from environment import VENV, step

PROGRAMS = VENV / "programs"

CONDA = ["nodejs=22", "postgresql", "pgvector", "valkey-server", "temporalio-cli"]
NPM = [
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/inspector@2.12.0",
    "@modelcontextprotocol/sdk@1.32.3",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
    "@playwright/mcp@0.0.86",
]
HELM = ["kubernetes-helm"]
ACP = ["@agentclientprotocol/sdk@2.14.0", "zod@4.6.7"]
OIDC = ["oidc-provider@9.16.1"]
CONSOLE = ["@biomejs/biome@2.6.12", "axe-core@4.14.1", "typescript@7.1.2"]
APPS = [f"@modelcontextprotocol/server-{name}@2.0.3" for name in ("basic-vanillajs", "basic-react")]
PYPI = ["mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19"]
LANGCHAIN = ["langchain==1.7.1", "langchain-mcp-adapters==0.3.2"]  # it needs an older `mcp`
SCHEMATHESIS = ["schemathesis==4.32.5"]  # it needs an older `jsonschema-rs`
# Each Debian package, and a file that shows that it is there.
DEBIAN = {
    "binutils-mingw-w64-x86-64": "/usr/bin/x86_64-w64-mingw32-ld",
    "bubblewrap": "/usr/bin/bwrap",
    "chromium": "/usr/bin/chromium",
    "firefox-esr": "/usr/bin/firefox-esr",
    "fonts-noto-cjk": "/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc",
    "gdal-bin": "/usr/bin/gdaldem",
    "gnumeric": "/usr/bin/gnumeric",
    "libreoffice-calc-nogui": "/usr/lib/libreoffice/program/libsclo.so",
    "matchbox-window-manager": "/usr/bin/matchbox-window-manager",
    "nginx-light": "/usr/sbin/nginx",
    "openssh-server": "/usr/sbin/sshd",
    "poppler-utils": "/usr/bin/pdftotext",
    "python3-qgis": "/usr/lib/python3/dist-packages/qgis/core/__init__.py",
    "qgis": "/usr/bin/qgis_process",
    "xauth": "/usr/bin/xauth",
    "xdotool": "/usr/bin/xdotool",
    "xterm": "/usr/bin/xterm",
    "xvfb": "/usr/bin/Xvfb",
    "wine": "/usr/bin/wine",
    "wine64": "/usr/lib/wine/wine64",
}


def install_all():
    install_debian()
    install_conda()
    _once("npm", NPM, _npm)
    _once("helm", HELM, _conda)
    _once("acp", ACP, _npm)
    _once("oidc", OIDC, _npm)
    install_console_checks()
    _once("apps", APPS, _npm)
    _once("python", PYPI, _pypi)
    _once("langchain", LANGCHAIN, _pypi)
    _once("schemathesis", SCHEMATHESIS, _pypi)
    _once("windows", wine.inputs(), wine.install)


def install_conda():
    _once("conda", CONDA, _conda)


def install_console_checks():
    _once("console", CONSOLE, _npm)


def install_debian():
    missing = [package for package, file in DEBIAN.items() if not Path(file).exists()]
    if not missing:
        return
    if not shutil.which("apt-get"):
        sys.exit(f"The full tests need Debian, for: {' '.join(missing)}")
    apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get", "-qq"]
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    step("Updating Debian's package lists", *apt, "update")
    step(
        f"Installing {', '.join(missing)}",
        *(*apt, "install", "-y", "-o=Dpkg::Use-Pty=0", *missing),
        env=environment,
    )


def _once(name, packages, install):
    folder, stamp = PROGRAMS / name, PROGRAMS / f"{name}.txt"
    if stamp.exists() and stamp.read_text(encoding="utf-8").split() == packages:
        return
    shutil.rmtree(folder, ignore_errors=True)
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    install(f"Installing {', '.join(packages)}", folder, packages)
    stamp.write_text("\n".join(packages), encoding="utf-8")


def _conda(what, folder, packages):
    if not shutil.which("micromamba"):
        sys.exit(f"Install micromamba first. It fetches from conda-forge: {' '.join(packages)}")
    step(what, "micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages)


def _npm(what, folder, packages):
    folder.mkdir()
    node = PROGRAMS / "conda" / "bin"
    environment = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
    quiet = ("--no-audit", "--no-fund", "--loglevel=error")
    step(what, node / "npm", "install", *quiet, "--prefix", folder, *packages, env=environment)


def _pypi(what, folder, packages):
    step(f"Creating an environment in {folder.name}", sys.executable, "-m", "venv", folder)
    step(what, folder / "bin" / "pip", "install", "-qq", "--disable-pip-version-check", *packages)
