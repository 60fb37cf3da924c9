"""A stdio server with one MCP App: `shop_server.py LABEL [new] [unlisted] [careful]`.

With `unlisted`, its page is not among its resources. With `careful`, only a client that declares
the extension gets the app's tools. Each call is noted in calls.txt.
"""

import json
import os
import sys

LABEL, *FLAGS = sys.argv[1:]
PAGE = "ui://shop/cart.html"
TOOLS = {
    "pay": {},
    "show_cart": {"ui": {"resourceUri": PAGE}, "ui/resourceUri": PAGE},
    "empty_cart": {"ui": {"visibility": ["app"]}},
    "advise": {"ui": {"visibility": ["model"]}},
}
HTML = """<!doctype html><p>Cart of LABEL</p><script>
const waiting = new Map();
let lastId = 0;
window.heard = {};
window.request = (method, params) => new Promise((resolve) => {
  waiting.set(++lastId, resolve);
  parent.postMessage({jsonrpc: "2.0", id: lastId, method, params}, "*");
});
onmessage = ({data}) => data.method ? heard[data.method] = data.params : waiting.get(data.id)(data);
request("ui/initialize", {protocolVersion: "2026-01-26", appCapabilities: {}}).then((reply) => {
  heard.greeting = reply.result;
  parent.postMessage({jsonrpc: "2.0", method: "ui/notifications/initialized"}, "*");
});
</script>""".replace("LABEL", LABEL)
declared = {}


def result_of(method, params):
    declared.update(params.get("capabilities", {}))
    client = params.get("_meta", {}).get("io.modelcontextprotocol/clientCapabilities", declared)
    has_app = "careful" not in FLAGS or "io.modelcontextprotocol/ui" in client.get("extensions", {})
    tools = {name: meta for name, meta in TOOLS.items() if has_app or not meta}
    greeting = {"capabilities": {"tools": {}, "resources": {}}}
    match method:
        case "server/discover" if "new" in FLAGS:
            return greeting | {"supportedVersions": ["2026-07-28"]}
        case "initialize":
            return greeting | {"protocolVersion": "2025-06-18", "serverInfo": {"name": LABEL}}
        case "tools/list":
            schema = {"inputSchema": {"type": "object"}}
            return {"tools": [{"name": name, "_meta": tools[name]} | schema for name in tools]}
        case "tools/call" if params["name"] in tools:
            with open("calls.txt", "a") as calls:  # noqa: PTH123
                print(LABEL, params["name"], file=calls)
            return {"content": [{"type": "text", "text": LABEL}], "_meta": {"cart": 7}}
        case "resources/list":
            return {"resources": [] if "unlisted" in FLAGS else [{"uri": PAGE, "name": "cart"}]}
        case "resources/read" if params["uri"] == PAGE:
            meta = {"ui": {"csp": json.loads(os.environ.get("CSP", "{}"))}}
            page = {"uri": PAGE, "mimeType": "text/html;profile=mcp-app", "_meta": meta}
            return {"contents": [page | {"text": HTML}]}
        case "resources/read" if params["uri"] == "shop://prices":
            return {"contents": [{"uri": params["uri"], "text": LABEL}]}
    return None


for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        result = result_of(message["method"], message.get("params") or {})
        unknown = {"error": {"code": -32601, "message": "Not offered"}}
        reply = unknown if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
