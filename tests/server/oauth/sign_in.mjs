// The official TypeScript client. It prints the address to sign in at, and is given the code.

import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [modules, address] = process.argv.slice(2);
const sdk = (path) => createRequire(`${modules}/`)(`@modelcontextprotocol/sdk/client/${path}.js`);
const Transport = address.endsWith("/sse")
  ? sdk("sse").SSEClientTransport
  : sdk("streamableHttp").StreamableHTTPClientTransport;

const redirectUrl = "http://127.0.0.1:9/callback";
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl] },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => Object.assign(kept, { client }),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => Object.assign(kept, { tokens }),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => Object.assign(kept, { verifier }),
  redirectToAuthorization: (url) => console.log(url.href),
};
const transport = () => new Transport(new URL(address), { authProvider });
const client = () => new (sdk("index").Client)({ name: "test", version: "1" });

const first = transport();
await client()
  .connect(first)
  .catch((error) => {
    if (!(error instanceof sdk("auth").UnauthorizedError)) throw error;
  });
const [code] = await once(createInterface({ input: process.stdin }), "line");
await first.finishAuth(code);

const signedIn = client();
await signedIn.connect(transport());
const before = await signedIn.callTool({ name: "hello" });
const { refresh_token } = kept.tokens;
kept.tokens.access_token = "vagus_access.expired";
const after = await signedIn.callTool({ name: "hello" });
const rotated = kept.tokens.refresh_token !== refresh_token;
console.log(JSON.stringify([before.content[0].text, after.content[0].text, rotated]));
process.exit();
