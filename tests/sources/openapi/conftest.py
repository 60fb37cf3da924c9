import json
import socket
import threading
from typing import Annotated

import pytest
import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, Query, Request, Response, UploadFile
from fastapi.responses import RedirectResponse
from fastapi.security import APIKeyHeader, APIKeyQuery, HTTPBasic, HTTPBearer
from pydantic import BaseModel

from vagus.config.loading import load_config
from vagus.protocol.context import RequestContext
from vagus.sources.openapi import OpenApiSource


class Pet(BaseModel):
    name: str
    tags: list[str] = []
    friend: "Pet | None" = None


def shop():
    app = FastAPI(generate_unique_id_function=lambda route: route.name)

    @app.get("/pets/all")
    def all_pets():
        return ["Rex"]

    @app.get("/pets/{name}")
    def get_pet(
        name: str,
        tag: Annotated[list[str] | None, Query()] = None,
        old: bool = False,
        x_trace: Annotated[str | None, Header()] = None,
        session: Annotated[str | None, Cookie()] = None,
    ):
        return {"name": name, "tag": tag, "old": old, "trace": x_trace, "session": session}

    @app.get("/pets/{name}/owner", include_in_schema=False)
    def owner(name: str):
        return {"private": name}

    @app.post("/pets/")
    def add_pet(pet: Pet):
        return pet

    @app.put("/pets/{name}")
    def rename_pet(name: str, pet: Pet):
        return {"from": name, "to": pet.name}

    @app.delete("/pets/{name}", status_code=204)
    def delete_pet(name: str):
        pass

    @app.post("/login")
    def login(user: Annotated[str, Form()], roles: Annotated[list[str], Form()]):
        return {"user": user, "roles": roles}

    @app.post("/photos")
    async def upload(photos: list[UploadFile], note: Annotated[str, Form()]):
        files = [[each.filename, each.content_type, list(await each.read())] for each in photos]
        return {"note": note, "files": files}

    @app.get("/reply")
    def reply(kind: str, content: str, status: int = 200):
        return Response(bytes.fromhex(content), status, media_type=kind)

    @app.get("/headed", include_in_schema=False)
    def headed(request: Request, status: int, body: str = ""):
        headers = {
            k: each for k, each in request.query_params.items() if k not in ("status", "body")
        }
        return Response(body, status, headers, media_type="application/json")

    @app.get("/large")
    def large():
        return Response(bytes(33 * 2**20))

    @app.get("/away")
    def away(to: str):
        return RedirectResponse(to)

    @app.get("/by-header")
    def by_header(key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))]):
        return {"got": key}

    @app.get("/by-query")
    def by_query(key: Annotated[str, Depends(APIKeyQuery(name="key"))]):
        return {"got": key}

    @app.get("/by-bearer")
    def by_bearer(token: Annotated[object, Depends(HTTPBearer())]):
        return {"got": token.credentials}

    @app.get("/by-basic")
    def by_basic(pair: Annotated[object, Depends(HTTPBasic())]):
        return {"got": f"{pair.username} {pair.password}"}

    @app.get("/.well-known/ai-plugin.json", include_in_schema=False)
    def manifest():
        return {"description_for_model": "Ask about pets.", "api": {"url": "/openapi.json"}}

    @app.api_route("/echo/{rest:path}", methods=["GET", "POST"], include_in_schema=False)
    async def echo(request: Request):
        path, query = request.scope["raw_path"], request.scope["query_string"]
        return {
            "target": (path + b"?" + query).decode().removeprefix("/echo").rstrip("?"),
            "headers": dict(request.headers),
            "body": (await request.body()).decode(),
        }

    return app


@pytest.fixture(scope="session")
def shop_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(shop(), log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


class Api(OpenApiSource):
    async def tools(self):
        return {tool["name"]: tool for tool in (await self.listing()).tools}

    async def call(self, tool, /, **arguments):
        params = {"name": tool, "arguments": arguments}
        return (await self.request("tools/call", params, RequestContext())).json()

    async def data(self, tool, /, **arguments):
        result = await self.call(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]


@pytest.fixture
async def api(tmp_path):
    """Opens a document, given as a location or as its content."""
    opened = []

    def open_api(document, **entry):
        if isinstance(document, dict):
            version = {} if "swagger" in document else {"openapi": "3.0.3"}
            path = tmp_path / f"api{len(opened)}.json"
            path.write_text(json.dumps(version | document))
            document = path
        config = load_config({"mcpServers": {"api": {"openapi": str(document), **entry}}})
        opened.append(Api(config.servers["api"], secrets=config.secrets))
        return opened[-1]

    yield open_api
    for source in opened:
        await source.close()
