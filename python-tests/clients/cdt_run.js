// One whole debugging run through cdt-gdb-adapter, which turns DAP into MI for Theia and VS Code.
// Usage: node cdt_run.js DEBUGGER PROGRAM SOURCE LINE
const assert = require("node:assert/strict");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const [gdb, program, path, first] = process.argv.slice(2);
const line = Number(first);
const threadId = 1;

async function run(client) {
  const children = async ({ variablesReference }) => (await client.variablesRequest({ variablesReference })).body.variables;
  const child = async (parent, name) => (await children(parent)).find((variable) => variable.name === name);

  await client.hitBreakpoint({ gdb, program, arguments: "wait" }, { path, line });
  const [, stack] = await Promise.all([
    client.nextRequest({ threadId }),
    client.assertStoppedLocation("step", { path, line: line + 1 }),
  ]);
  const [locals] = (await client.scopesRequest({ frameId: stack.body.stackFrames[0].id })).body.scopes;
  const stock = await children(await child(locals, "stock"));
  assert.deepEqual(stock.map((entry) => entry.value), ["30", "2"]);
  await client.setVariableRequest({ variablesReference: locals.variablesReference, name: "total", value: "32" });

  const worker = new Promise((resolve) => client.on("output", ({ body }) => /New Thread/.test(body.output) && resolve()));
  await Promise.all([client.continueRequest({ threadId }), client.assertOutput("stdout", "total=42\n"), worker]);
  await Promise.all([client.pauseRequest({ threadId }), client.waitForEvent("stopped")]);
  assert.equal((await client.threadsRequest()).body.threads.length, 2);
  const [frame] = (await client.stackTraceRequest({ threadId: 2 })).body.stackFrames;
  await client.evaluateRequest({ expression: "*(char*)&released=1", frameId: frame.id, context: "repl" });
  await Promise.all([client.waitForEvent("terminated"), client.continueRequest({ threadId })]);
}

async function main() {
  const client = new DebugClient("node", require.resolve("cdt-gdb-adapter/dist/debugAdapter.js"), "gdb");
  client.defaultTimeout = 50_000;
  await client.start();
  try {
    await run(client);
    console.log("done");
  } finally {
    await client.stop();
  }
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
