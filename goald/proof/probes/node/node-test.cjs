// A node:test reporter that reports each test's outcome, and prints nothing.
const { resolve } = require("path");
const { fileURLToPath } = require("url");

module.exports = async function* (events) {
  const path = process.env.GOALD_REPORT;
  const add = path ? require("./report.cjs")("node:test", path) : () => {};
  const names = [];
  for await (const { type, data } of events) {
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const file = data.file?.startsWith("file:") ? fileURLToPath(data.file) : (data.file ?? "");
    const skipped = [data.skip, data.todo].some((reason) => reason !== undefined && reason !== false);
    const outcome = skipped ? "skipped" : type === "test:pass" ? "passed" : "failed";
    if (data.nesting === 0 && resolve(data.name) === file) {
      // A file's own entry is no test: it also passes when the file exits before its first one.
      add(file, [], outcome === "failed" ? outcome : "loaded");
    } else if (data.details?.type !== "suite") {
      add(file, [...names.slice(0, data.nesting), data.name], outcome);
    }
  }
};
