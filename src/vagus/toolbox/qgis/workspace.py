"""Runs the programs of QGIS in a temporary folder, which is all of the user's data that they see.

A layer can refer to other files and to URLs, and so can an expression. So inputs are copied in
after the root check, and the programs run in the sandbox, with no network.
"""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import msgspec
from mcp.server.mcpserver.exceptions import ToolError

from vagus.sandbox.process import SandboxUnavailable, sandboxed
from vagus.sandbox.programs import required_paths
from vagus.sandbox.roots import Roots
from vagus.toolbox.inputs import existing_file

MAX_INPUT_BYTES = 2 << 30
_SIDECAR_SUFFIXES = (".prj", ".tfw", ".shx", ".dbf", ".cpg", ".csvt", ".hdr", ".qml")
_START_UP_NOISE = re.compile(r"^.*(QStandardPaths|DeprecationWarning|Fontconfig).*\n?", re.M)
_MAX_ERROR_CHARACTERS = 1500


@dataclass(frozen=True)
class Installation:
    """Where QGIS is, and how its programs are run."""

    program: Path  # qgis_process
    sandbox: bool
    timeout_seconds: float


@dataclass(frozen=True)
class VectorFacts:
    """What `ogrinfo` says of one layer."""

    name: str
    features: int
    crs: str
    in_degrees: bool
    fields: dict[str, str]  # their types, in the order in which QGIS numbers them


class Workspace:
    """One temporary folder, and the programs that run in it."""

    def __init__(self, installation: Installation, roots: Roots, folder: str) -> None:
        self._installation = installation
        self._roots = roots
        self.folder = Path(folder).resolve()
        self._copies: dict[Path, Path] = {}

    async def copy_in(self, path: str) -> Path:
        """Copy a file from the roots, with its sidecars, and return the copy."""
        file = existing_file(self._roots, path)
        if file not in self._copies:
            folder = self.folder / f"in{len(self._copies)}"
            folder.mkdir()
            names = {f"{file.stem}{each}".casefold() for each in _SIDECAR_SUFFIXES}
            names |= {f"{file.name}{each}".casefold() for each in (".aux.xml", "-wal")}
            sidecars = [each for each in file.parent.iterdir() if each.name.casefold() in names]
            for each in (file, *sidecars):
                source = existing_file(self._roots, str(each))
                if source.stat().st_size > MAX_INPUT_BYTES:
                    raise ToolError(f"{each.name} is over {MAX_INPUT_BYTES >> 30} GiB.")
                await anyio.to_thread.run_sync(shutil.copyfile, source, folder / each.name)
            self._copies[file] = folder / file.name
        return self._copies[file]

    async def qgis(self, *arguments: str) -> Any:
        """Run `qgis_process`, and return its JSON."""
        output = await self.run(str(self._installation.program), *arguments)
        try:
            return msgspec.json.decode(output[output.find("{") :])  # an algorithm may print first
        except msgspec.DecodeError:
            raise ToolError(f"QGIS gave no result: {output[-_MAX_ERROR_CHARACTERS:]}") from None

    async def vector_facts(self, file: Path, layer: str = "") -> list[VectorFacts]:
        """Describe the named layer of a file, or all of them."""
        chosen = [str(file), layer.lstrip("-")] if layer else ["-al", str(file)]
        report = await self.run("ogrinfo", "-ro", "-so", "-nomd", *chosen)
        return [_parse_layer(each) for each in report.split("\nLayer name: ")[1:]]

    async def raster_facts(self, file: Path) -> Any:
        return msgspec.json.decode(await self.run("gdalinfo", "-json", "-stats", str(file)))

    async def run(self, program: str, *arguments: str) -> str:
        """Run one of the installation's programs, and return what it prints, or raise."""
        installation = self._installation
        # Vagus's own Python must not be on the PATH, or QGIS would take it for its own.
        search_path = os.pathsep.join([str(installation.program.parent), os.defpath])
        if (found := shutil.which(program, path=search_path) or shutil.which(program)) is None:
            raise ToolError(f'"{program}" was not found. Install GDAL\'s programs (gdal-bin).')
        command = [found, *arguments]
        environment = os.environ | {
            "PATH": search_path if installation.sandbox else os.environ.get("PATH", ""),
            "QT_QPA_PLATFORM": "offscreen",
            "LC_ALL": "C.UTF-8",
        }
        try:
            if installation.sandbox:
                command = sandboxed(
                    command,
                    cwd=self.folder,
                    write=[self.folder],
                    protected=self._roots.protected,
                    program=required_paths([found], self.folder, []),
                ).argv
            with anyio.fail_after(installation.timeout_seconds):
                done = await anyio.run_process(
                    command, stdin=subprocess.DEVNULL, cwd=self.folder, env=environment, check=False
                )
        except SandboxUnavailable as error:
            raise ToolError(f"QGIS was not started: {error}") from None
        except TimeoutError:
            raise ToolError(
                f"QGIS was stopped after {installation.timeout_seconds:g} s, and nothing was "
                'saved. Use larger cells or less data, or raise "timeoutSeconds".'
            ) from None
        output = done.stdout.decode(errors="replace").replace("\r\n", "\n")
        if done.returncode:
            said = _START_UP_NOISE.sub("", done.stderr.decode(errors="replace")).strip() or output
            raise ToolError(f"{Path(found).stem} failed: {self.clean_message(said)}")
        return output

    def clean_message(self, message: str) -> str:
        """Shorten a program's message, and take this folder out of the paths in it."""
        folder = re.escape(str(self.folder))
        return re.sub(rf"{folder}[/\\](in|out)\w+[/\\]", "", message)[-_MAX_ERROR_CHARACTERS:]


def _parse_layer(report: str) -> VectorFacts:
    count = re.search(r"^Feature Count: (\d+)", report, re.M)
    crs = re.search(r'^(PROJ|GEOG)C\w+\["([^"]*)', report, re.M)
    fields = dict(re.findall(r"^(.+): (\w+)(?:\(\w+\))? \(\d+\.\d+\)", report, re.M))
    if (key := re.search(r"^FID Column = (.+)", report, re.M)) and key[1] not in fields:
        fields = {key[1]: "Integer"} | fields
    return VectorFacts(
        name=report.partition("\n")[0],
        features=int(count[1]) if count else 0,
        crs=crs[2] if crs else "no coordinate system",
        in_degrees=bool(crs and crs[1] == "GEOG"),
        fields=fields,
    )
