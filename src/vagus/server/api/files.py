"""`/v1/uploads`, and a run's outputs. Only their caller can reach them: not even an admin can."""

import asyncio
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from vagus.agent.outputs import Outputs
from vagus.config.servers import Builtin, ServerConfig
from vagus.errors import VagusError
from vagus.hub.upload_index import forget_uploads
from vagus.net import read_bounded
from vagus.protocol.result import Json
from vagus.runs.previews import FilePreview, preview_file
from vagus.runs.uploads import MAX_UPLOAD_BYTES, Upload, UploadNotFound, Uploads
from vagus.server.api.codes import Coded, coded
from vagus.server.api.endpoints import Endpoints, FileDownload, Name
from vagus.server.api.request import ApiRequest
from vagus.server.api.runs import Started, Turn, begin_call
from vagus.server.http import HttpError

endpoints = Endpoints()


class CodedUpload(Upload, frozen=True):
    coded: Coded | None = None  # its problem


class UploadList(Struct):
    uploads: list[CodedUpload]
    can_index: bool  # a knowledge server is configured


@endpoints.add("PUT", "/v1/uploads")
async def upload_file(request: ApiRequest, name: Name) -> CodedUpload:
    """Store the body as a file. A message's `uploads` then takes its id."""
    content = await read_bounded(request.http.stream(), MAX_UPLOAD_BYTES)
    if len(content) > MAX_UPLOAD_BYTES:
        raise HttpError(413, f"An upload can have at most {MAX_UPLOAD_BYTES >> 20} MiB.")
    async with request.api.readers:
        upload = await Uploads(request.caller.name).add(name, content, _bundled_servers(request))
    return _with_code(upload)


@endpoints.add("GET", "/v1/uploads")
async def list_uploads(request: ApiRequest) -> UploadList:
    """List your uploads, newest first."""
    uploads = await asyncio.to_thread(Uploads(request.caller.name).all)
    return UploadList([*map(_with_code, uploads)], _knowledge_tool(request, "index") is not None)


@endpoints.add("GET", "/v1/uploads/{id}")
async def download_upload(request: ApiRequest, id: Name) -> FileDownload:
    """Download an upload."""
    return FileDownload(_upload_path(request, id))


@endpoints.add("GET", "/v1/uploads/{id}/preview")
async def preview_upload(request: ApiRequest, id: Name) -> FilePreview:
    """Give the first pages, rows or text of an upload."""
    path = _upload_path(request, id)
    async with request.api.readers:
        return await preview_file(path, path.name)


@endpoints.add("POST", "/v1/uploads/{id}/index")
async def index_upload(request: ApiRequest, id: Name, body: Turn) -> Started:
    """Add an upload to the knowledge index, as a run. Only your own searches find it."""
    path = _upload_path(request, id)
    if not (tool := _knowledge_tool(request, "index")):
        raise HttpError(409, "There is no knowledge server. Add it with: vagus add knowledge")
    return await begin_call(request, tool, {"paths": [str(path)]}, f"{tool} {path.name}", body)


@endpoints.add("DELETE", "/v1/uploads/{id}")
async def delete_upload(request: ApiRequest, id: Name) -> Json:
    """Delete an upload, and take it out of the knowledge index."""
    uploads = Uploads(request.caller.name)
    upload = uploads.find(id)
    await asyncio.to_thread(uploads.remove, upload)
    with suppress(VagusError):  # searches pass it over all the same
        folder = uploads.path(upload).parent
        await forget_uploads(request.host.catalog, request.caller.name, [folder])
    return {}


@endpoints.add("GET", "/v1/runs/{run_id}/outputs/{id}")
async def download_output(request: ApiRequest, run_id: Name, id: Name) -> FileDownload:
    """Download a file as an attended run wrote it. `id` is the `output` of a result's change."""
    return FileDownload(await _output_path(request, run_id, id))


@endpoints.add("GET", "/v1/runs/{run_id}/outputs/{id}/preview")
async def preview_output(request: ApiRequest, run_id: Name, id: Name, name: Name) -> FilePreview:
    """Give the first pages, rows or text of an output. The suffix of `name` tells its kind."""
    path = await _output_path(request, run_id, id)
    async with request.api.readers:
        return await preview_file(path, name)


def _with_code(upload: Upload) -> CodedUpload:
    return CodedUpload(**asdict(upload), coded=coded(upload.problem))


def _upload_path(request: ApiRequest, upload_id: str) -> Path:
    uploads = Uploads(request.caller.name)
    path = uploads.path(uploads.find(upload_id))
    if not path.is_file():
        raise UploadNotFound("That upload is gone. Upload the file again.")
    return path


async def _output_path(request: ApiRequest, run_id: str, output_id: str) -> Path:
    record = await request.find_run(run_id)
    if record.caller != request.caller.name:
        raise HttpError(403, f'Only "{record.caller}" can open the files of this run.')
    if path := Outputs(record.id).find(output_id):
        return path
    raise HttpError(404, "This run has no such file on this machine.")


def _knowledge_tool(request: ApiRequest, tool: str) -> str | None:
    """Return the full name of a tool of the bundled knowledge server, if that is configured."""
    server = _bundled_servers(request).get("knowledge")
    return server.full_name(tool) if server else None


def _bundled_servers(request: ApiRequest) -> dict[str, ServerConfig]:
    """Return the caller's bundled servers, by which of them each is."""
    return {
        server.endpoint.name: server
        for server in reversed(request.host.config.servers.values())
        if isinstance(server.endpoint, Builtin)
        and (request.caller.is_local or not server.owner_only)
    }
