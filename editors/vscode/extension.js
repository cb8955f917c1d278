// A manifest can name only an adapter inside the extension, and Scry is installed apart from it.
const vscode = require("vscode");

exports.activate = (context) => {
  const createDebugAdapterDescriptor = () => {
    const path = vscode.workspace.getConfiguration("scry").get("path");
    return new vscode.DebugAdapterExecutable(path, ["--interpreter=dap"]);
  };
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("scry", { createDebugAdapterDescriptor }),
  );
};
