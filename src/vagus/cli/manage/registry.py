"""Looks up a server in the MCP Registry, and builds a config entry pinned to one version."""

import asyncio
import re
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from vagus.cli.manage.form import InputField, InputForm
from vagus.cli.output import warn
from vagus.config.variables import escape_references
from vagus.errors import ConfigError, VagusError

OFFICIAL = "https://registry.modelcontextprotocol.io"
NAME = re.compile(r"([a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+/[\w.-]+)(?:@(\S+))?", re.ASCII)
MAX_BYTES = 2**20
TIMEOUT_SECONDS = 30

# By registry type: the program, its own arguments, and what comes between them and the package's.
_RUNNERS: dict[str, tuple[str, list[str], list[str]]] = {
    "npm": ("npx", ["-y"], []),
    "pypi": ("uvx", [], []),
    "oci": ("docker", ["run", "-i", "--rm"], []),
    "nuget": ("dnx", [], ["--yes", "--"]),
}
_PUBLIC_INDEXES = {
    "npm": "registry.npmjs.org",
    "pypi": "pypi.org",
    "oci": "docker.io",
    "nuget": "api.nuget.org",
}
_BASE_URL = re.compile(r"https?://[\w.-]+(:\d+)?(/[\w.~/%@+-]*)?", re.ASCII)
_IDENTIFIER = re.compile(r"[\w@][\w@./:+\[\],-]*", re.ASCII)
_VERSION = re.compile(r"v?\d[\w.+!-]*", re.ASCII)
_VARIABLE = re.compile(r"\$?\{([\w.-]+)\}")


class _Argument(InputField, frozen=True, kw_only=True):
    type: str = "positional"
    value_hint: str = "argument"
    format: str = "string"


class _Transport(Struct, frozen=True):
    type: str = "stdio"
    url: str = ""
    headers: list[InputField] | None = None
    variables: dict[str, InputField] = field(default_factory=dict)


class _Package(Struct, frozen=True, rename="camel"):
    registry_type: str
    identifier: str
    registry_base_url: str = ""
    version: str = ""
    transport: _Transport = field(default_factory=_Transport)
    runtime_arguments: list[_Argument] | None = None
    package_arguments: list[_Argument] | None = None
    environment_variables: list[InputField] | None = None


class RegistryServer(Struct, frozen=True):
    """One version of a server, as the registry describes it."""

    name: str
    version: str
    description: str = ""
    packages: list[_Package] | None = None
    remotes: list[_Transport] | None = None


class _Response(Struct):
    server: RegistryServer
    meta: dict[str, Any] = field(default_factory=dict, name="_meta")


async def look_up(registry: str, name: str, version: str | None) -> RegistryServer:
    """Fetch a server's record at `version`, or else its latest. A withdrawn server is an error."""
    path = f"servers/{quote(name, safe='')}/versions/{quote(version or 'latest', safe='')}"
    status, content = await _get(f"{registry.rstrip('/')}/v0.1/{path}")
    if status == 404:
        wanted = f'"{name}"' + (f" at version {version}" if version else "")
        raise ConfigError(f"{registry} has no server {wanted}. Check the name there.")
    if status != 200:
        raise VagusError(f"{registry} answered with HTTP {status}. Try again later.")
    try:
        response = msgspec.json.decode(content, type=_Response)
    except (ValueError, RecursionError) as error:
        raise VagusError(f"{registry} did not answer as an MCP registry does: {error}.") from error
    match response.meta.get("io.modelcontextprotocol.registry/official"):
        case {"status": "deleted"}:
            raise VagusError(f'"{name}" was withdrawn from the registry, and is not added.')
        case {"status": "deprecated"}:
            warn(f'"{name}" is marked as deprecated.')
    return response.server


async def _get(url: str) -> tuple[int, bytes]:
    from vagus.net import Route, read_bounded
    from vagus.protocol.wire.http import REQUEST_ERRORS, open_session, translate_error

    try:
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            open_session(url, Route()) as session,
            session.get(url) as response,
        ):
            content = await read_bounded(response.content.iter_any(), MAX_BYTES)
    except REQUEST_ERRORS as error:
        raise translate_error(error, url) from None
    if len(content) > MAX_BYTES:
        raise VagusError(f"{url} sent more than the limit of {MAX_BYTES >> 20} MiB.")
    return response.status, content


async def registry_entry(
    server: RegistryServer, form: InputForm, *, remote: bool
) -> dict[str, Any]:
    """Build a server's config entry, preferring a local package unless `remote` is set."""
    runnable = [
        package
        for package in server.packages or ()
        if package.registry_type in _RUNNERS and package.transport.type == "stdio"
    ]
    if runnable and not remote:
        return await _package_entry(runnable[0], server.version, form)
    if server.remotes:
        return await _remote_entry(min(server.remotes, key=lambda each: each.type == "sse"), form)
    missing = (
        "remote address" if remote else "address, and no npm, PyPI, OCI or NuGet package on stdio"
    )
    raise VagusError(f'"{server.name}" has no {missing}. Add it by its own instructions.')


async def _remote_entry(remote: _Transport, form: InputForm) -> dict[str, Any]:
    address = InputField(value=remote.url, variables=remote.variables, is_required=True)
    entry: dict[str, Any] = {
        "type": escape_references(remote.type),
        "url": await _fill_value("url", address, form),
    }
    headers = await _named_values(remote.headers, form)
    return entry | {"headers": headers} if headers else entry


async def _package_entry(package: _Package, version: str, form: InputForm) -> dict[str, Any]:
    command, runner_args, separator = _RUNNERS[package.registry_type]
    pinned = _pinned_identifier(package, package.version or version)
    index_args, pinned = _from_its_index(package, pinned)
    env = await _named_values(package.environment_variables, form)
    others = [each for each in package.runtime_arguments or () if each.name not in runner_args]
    runtime_args = await _arguments(others, form)
    args = [word for word in runner_args if word not in runtime_args] + runtime_args
    if command == "docker":
        args = ["run", *(word for word in args if word != "run")]
        args += [word for name in env for word in ("-e", escape_references(name))]
    args += [*index_args, pinned, *separator, *await _arguments(package.package_arguments, form)]
    return {"command": command, "args": args} | ({"env": env} if env else {})


def _from_its_index(package: _Package, pinned: str) -> tuple[list[str], str]:
    """Return the runner's arguments and the identifier that fetch a package from its own index.

    In the public index, anyone may have published something else under the same name.
    """
    kind, url = package.registry_type, package.registry_base_url.rstrip("/")
    if url and kind == "oci" and "://" not in url:
        url = f"https://{url}"
    if not url:
        return [], pinned
    if not _BASE_URL.fullmatch(url):
        raise VagusError(f'"{url}" is not the address of a package index, so it is not added.')
    address = urlsplit(url)
    if address.netloc == _PUBLIC_INDEXES[kind]:
        return [], pinned
    if kind == "oci":
        first, slash, _ = pinned.partition("/")
        if slash and first == address.netloc:
            return [], pinned
        if slash and re.search(r"[.:]", first):
            raise VagusError(
                f'"{pinned}" is not in its stated registry, {url}, so it is not added.'
            )
        return [], f"{address.netloc}{address.path.removesuffix('/v2')}/{pinned}"
    if kind == "npm":  # a scope's registry in the user's `.npmrc` would come before `--registry`
        scopes = [f"--{pinned.partition('/')[0]}:registry={url}"] if pinned[0] == "@" else []
        return [f"--registry={url}", *scopes], pinned
    if kind == "pypi":  # `--index` would go on to the public one if the name is not found
        return ["--default-index", url if address.path else f"{url}/simple"], pinned
    return ["--source", url if address.path else f"{url}/v3/index.json"], pinned


def _pinned_identifier(package: _Package, version: str) -> str:
    """Return the package's identifier with an exact version, or raise if it has none."""
    identifier, is_image = package.identifier, package.registry_type == "oci"
    if not _IDENTIFIER.fullmatch(identifier):
        raise VagusError(f'"{identifier}" is not the name of a package.')
    if is_image:
        identifier = identifier.removesuffix(":latest")
        if ":" in identifier.rpartition("/")[2]:
            return identifier
    if not _VERSION.fullmatch(version):
        raise VagusError(f'"{identifier}" has no fixed version ("{version}"), so it is not added.')
    return f"{identifier}{':' if is_image else '@'}{version}"


async def _arguments(arguments: list[_Argument] | None, form: InputForm) -> list[str]:
    words = []
    for argument in arguments or ():
        is_named = argument.type == "named"
        if is_named and argument.format == "boolean":
            words += [escape_references(argument.name)] if await _is_on(argument, form) else []
            continue
        value = await _fill_value(
            argument.name if is_named else argument.value_hint, argument, form
        )
        if value is not None:
            words += (
                [escape_references(argument.name), *filter(None, [value])] if is_named else [value]
            )
    return words


async def _is_on(flag: _Argument, form: InputForm) -> bool:
    """Return whether to pass a boolean flag.

    Such a flag takes no value: after `--init true`, docker would look for the image "true".
    """
    default = flag.default or ("true" if flag.is_required else None)
    asked = replace(flag, choices=("true", "false"), default=default)
    return await _fill_value(flag.name, asked, form) in ("true", "True", "")


async def _named_values(specs: list[InputField] | None, form: InputForm) -> dict[str, str]:
    values = {spec.name: await _fill_value(spec.name, spec, form) for spec in specs or ()}
    return {name: value for name, value in values.items() if value is not None}


async def _fill_value(name: str, spec: InputField, form: InputForm) -> str | None:
    """Return a field's config text with its `{variables}` filled in, or None to omit it."""
    if spec.value is None:
        return await form.fill(name, spec)
    text, position = "", 0
    for found in _VARIABLE.finditer(spec.value):
        # Publishers often write `Bearer {token}` and declare no variable for it.
        implied = (
            InputField(description=spec.description, is_secret=True) if spec.is_secret else None
        )
        if variable := spec.variables.get(found[1], implied):
            variable = replace(
                variable,
                is_required=variable.is_required or spec.is_required,
                is_secret=variable.is_secret or spec.is_secret,
            )
            if (value := await form.fill(found[1], variable)) is None:
                return None
            text += escape_references(spec.value[position : found.start()]) + value
            position = found.end()
    return text + escape_references(spec.value[position:])
