// An OpenID provider on the `oidc-provider` package. `issuer.py` starts it, and describes its kinds.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [folder, kind, secret] = process.argv.slice(2);
const path = createRequire(`${folder}/`).resolve("oidc-provider");
const { default: Provider } = await import(pathToFileURL(path));

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;
const isEntra = kind === "entra";
let people = {};

// A native client's loopback redirect may have any port, and a test's gateway takes any free one.
const client = {
  application_type: "native",
  redirect_uris: ["http://127.0.0.1/"],
  grant_types: ["authorization_code", "refresh_token"],
};
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(url, {
  clients: [
    { ...client, client_id: "vagus", client_secret: secret },
    { ...client, client_id: "console", token_endpoint_auth_method: "none" },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["for tests"] },
  claims: { openid: ["sub"], profile: ["preferred_username", "email"], groups: ["groups"] },
  conformIdTokenClaims: !isEntra, // otherwise only the user info has them
  rotateRefreshToken: true,
  ...(isEntra && { issueRefreshToken: () => true, expiresWithSession: () => false }),
  findAccount: (_, sub) =>
    people[sub] && { accountId: sub, claims: () => ({ sub, ...people[sub] }) },
  extraTokenClaims: (_, token) => (token.aud ? people[token.accountId] : undefined),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: !isEntra },
    introspection: { enabled: !isEntra },
    resourceIndicators: {
      enabled: !isEntra,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({
        audience,
        scope: "groups",
        accessTokenFormat: kind === "opaque" ? "opaque" : "jwt",
      }),
    },
  },
});

async function interact(request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  let accountId = session?.accountId;
  if (prompt.name === "login") {
    if (request.method === "GET") {
      response.setHeader("Content-Type", "text/html");
      const form = '<form method="post"><input name="login"><button>Sign in</button></form>';
      return response.end(`<!doctype html><link rel="icon" href="data:,">${form}`);
    }
    accountId = new URLSearchParams(await text(request)).get("login");
  }
  if (!people[accountId])
    return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  if (params.resource) grant.addResourceScope(params.resource, "groups");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
server.on("request", async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, url);
  if (pathname.startsWith("/interaction/")) return interact(request, response);
  if (pathname === "/people") {
    people = JSON.parse(await text(request));
    return response.end();
  }
  if (pathname === "/token") request.body = await text(request);
  if (isEntra && (searchParams.has("resource") || new URLSearchParams(request.body).has("resource")))
    return response.writeHead(400).end('{"error": "invalid_target"}');
  return serve(request, response);
});
process.stdin.on("end", () => process.exit()).resume();
console.log(`listening at ${url}`);
