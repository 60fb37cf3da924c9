// Plays an editor with the official TypeScript client, and prints what it saw as JSON.
// Arguments: the client's module, the `vagus` command, the config, a project, an MCP server.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";

const [library, vagus, config, cwd, server] = process.argv.slice(2);
const acp = await import(pathToFileURL(library));
const { agent, client } = acp.methods;
const mcpServers = [{ name: "notes", env: [], ...JSON.parse(server) }];
const seen = { updates: [], asked: [], stops: [], errors: [] };

async function edit(work) {
  const child = spawn(vagus, ["acp", "--config", config], { stdio: ["pipe", "pipe", "inherit"] });
  const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
  let editor;
  await acp
    .client({ name: "test" })
    .onRequest(client.session.requestPermission, ({ params }) => {
      seen.asked.push(params);
      const kind = params.toolCall.kind === "edit" ? "allow_always" : "allow_once";
      const { optionId } = params.options.find((each) => each.kind === kind);
      return { outcome: { outcome: "selected", optionId } };
    })
    .onNotification(client.session.update, ({ params: { sessionId, update } }) => {
      seen.updates.push(update);
      if (JSON.stringify(update).includes("begun")) editor.notify(agent.session.cancel, { sessionId });
    })
    .connectWith(stream, async (context) => {
      editor = context;
      seen.agent = await editor.request(agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION });
      await work(editor);
    });
  child.stdin.end();
  [seen.status] = await once(child, "exit");
}

async function say(editor, text, ...more) {
  const prompt = [{ type: "text", text }, ...more];
  const { stopReason } = await editor.request(agent.session.prompt, { sessionId, prompt });
  seen.stops.push(stopReason);
}

const noteError = (error) => seen.errors.push(error.message);
let sessionId;
await edit(async (editor) => {
  await editor.request(agent.session.new, { cwd: "relative", mcpServers }).catch(noteError);
  ({ sessionId } = await editor.request(agent.session.new, { cwd, mcpServers }));
  const resource = { uri: pathToFileURL(`${cwd}/un saved.txt`).href, text: "未保存" };
  await say(editor, "Edit.", { type: "resource", resource });
  await say(editor, "Wait.");
  await say(editor, "Fail.").catch(noteError);
});
seen.before = seen.updates.splice(0);
await edit(async (editor) => {
  await editor.request(agent.session.load, { sessionId, cwd, mcpServers });
  await say(editor, "Again.");
});
console.log(JSON.stringify(seen));
