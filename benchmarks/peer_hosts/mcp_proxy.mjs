// The TypeScript mcp-proxy at its fastest. Its command cannot ask for JSON replies, so this does
// what the command does, with those and without the store of events.
// Usage: node mcp_proxy.mjs NODE_MODULES PORT COMMAND [ARGUMENT...]

const [modules, port, command, ...args] = process.argv.slice(2);
const { Client } = await import(`${modules}/@modelcontextprotocol/client/dist/index.mjs`);
const { StdioClientTransport } = await import(
  `${modules}/@modelcontextprotocol/client/dist/stdio.mjs`
);
const { Server } = await import(`${modules}/@modelcontextprotocol/server/dist/index.mjs`);
const { proxyServer, startHTTPServer } = await import(`${modules}/mcp-proxy/dist/index.mjs`);

const client = new Client({ name: "mcp-proxy", version: "1" });
await client.connect(new StdioClientTransport({ command, args }));
const serverCapabilities = client.getServerCapabilities();

await startHTTPServer({
  async createServer() {
    const server = new Server(client.getServerVersion(), { capabilities: serverCapabilities });
    await proxyServer({ client, server, serverCapabilities });
    return server;
  },
  enableJsonResponse: true,
  eventStore: false,
  host: "127.0.0.1",
  modern: false,
  port: Number(port),
  sseEndpoint: null,
});
