// One conversation through an official TypeScript SDK, printed as JSON.
// Usage: typescript_client.mjs MODE URL, or typescript_client.mjs MODE COMMAND...; MODE is "sdk" for 1.x.

const [mode, target, ...args] = process.argv.slice(2);
const modules =
  mode === "sdk"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
    : ["client", "client/stdio"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))));

const client = new sdk.Client({ name: "tests", version: "1" }, mode === "auto" ? { versionNegotiation: { mode } } : {});
await client.connect(
  target.startsWith("http://")
    ? new sdk.StreamableHTTPClientTransport(new URL(target))
    : new sdk.StdioClientTransport({ command: target, args }),
);

const call = (name, given) => client.callTool({ name, arguments: given });
console.log(
  JSON.stringify({
    version: client.getNegotiatedProtocolVersion?.() ?? null,
    tools: await client.listTools(),
    saved: await call("remember", { key: "名字", content: "用户叫张三 🎉", tags: ["a"] }),
    found: await call("search", { query: "张三" }),
    failed: await call("recall", { key: "missing" }),
    resources: await client.listResources(),
    templates: await client.listResourceTemplates(),
    read: await client.readResource({ uri: "memory://entry/default/名字" }),
    prompts: await client.listPrompts(),
    prompt: await client.getPrompt({ name: "catch-up", arguments: { namespace: "default" } }),
  }),
);
await client.close();
