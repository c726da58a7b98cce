// Loaded by each node that a check starts. Makes Jest and Vitest report every test, whatever script runs them.
const { basename, join } = require("path");

const program = basename(process.argv[1] || "").replace(/\.[cm]?js$/, "");
const given = process.argv.slice(2);
const runsNoTests = /^(--version|-v|--help|-h|--listTests|--showConfig|--clearCache|bench|list|init)$/;

if (process.env.GOALD_REPORT && ["jest", "vitest"].includes(program) && !given.some((word) => runsNoTests.test(word))) {
  // Taken out of the environment, so that a runner which a test starts reports nothing.
  process.goaldReport = require("./report.cjs")(program, process.env.GOALD_REPORT);
  delete process.env.GOALD_REPORT;
  const end = given.includes("--") ? process.argv.indexOf("--") : process.argv.length;
  if (program === "vitest") {
    const shown = given.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"];
    process.argv.splice(end, 0, ...shown, `--reporter=${join(__dirname, "vitest.mjs")}`);
  } else if (!given.some((word) => word.startsWith("--testResultsProcessor"))) {
    process.argv.splice(end, 0, `--testResultsProcessor=${join(__dirname, "jest.cjs")}`);
  }
}
