// One whole debugging run through the client that VS Code's own adapters are tested with.
// Usage: node dap_run.js SCRY PROGRAM SOURCE
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const [scry, program, path] = process.argv.slice(2);
const lines = fs.readFileSync(path, "utf8").split("\n");
const at = (marker) => ({ path, line: lines.findIndex((text) => text.endsWith(`// ${marker}`)) + 1 });

async function run(client) {
  const threadId = 1;
  const move = async (command, reason, place) => {
    const [, stack] = await Promise.all([client.send(command, { threadId }), client.assertStoppedLocation(reason, place)]);
    return stack.body.stackFrames[0];
  };
  const children = async ({ variablesReference }) => (await client.variablesRequest({ variablesReference })).body.variables;
  const child = async (parent, name) => (await children(parent)).find((variable) => variable.name === name);

  await client.hitBreakpoint({ program, args: ["spin"] }, at("prices"));
  await client.setBreakpointsRequest({ source: { path }, breakpoints: [] });
  await move("next", "step", at("adds"));
  await move("stepIn", "step", at("discounts"));
  const frame = await move("stepOut", "step", at("adds"));

  const [locals] = (await client.scopesRequest({ frameId: frame.id })).body.scopes;
  const items = await children(await child(locals, "items"));
  assert.equal(items.length, 3);
  assert.equal((await child(items[2], "name")).value, '"rye"');
  await client.setVariableRequest({ variablesReference: items[2].variablesReference, name: "price", value: "0" });

  await Promise.all([client.continueRequest({ threadId }), client.assertOutput("stdout", "spinning\n")]);
  await move("pause", "pause", {});
  const [, worker] = (await client.threadsRequest()).body.threads;
  const stack = (await client.stackTraceRequest({ threadId: worker.id })).body.stackFrames;
  assert.ok(stack.some((each) => each.source?.path === path));

  await client.evaluateRequest({ expression: "spinning = false", frameId: stack[0].id, context: "repl" });
  const [exited] = await Promise.all([
    client.waitForEvent("exited"),
    client.waitForEvent("terminated"),
    client.assertOutput("stdout", "sum=330\n"),
    client.continueRequest({ threadId }),
  ]);
  assert.equal(exited.body.exitCode, 7);
}

async function main() {
  const client = new DebugClient(scry, "--interpreter=dap", "scry");
  client.defaultTimeout = 50_000;
  await client.start();
  try {
    await run(client);
  } finally {
    await client.stop();
  }
  console.log("done");
  process.exit(0);
}

main();
