// A Vitest reporter that reports each test's outcome.
const OUTCOMES = { pass: "passed", fail: "failed" };

function report(file, task, names, broken) {
  const state = task.result?.state;
  if (task.tasks) {
    // A suite whose hook failed marks its tests as skipped.
    for (const child of task.tasks) report(file, child, [...names, child.name], broken || task.result?.errors?.length);
    if (!names.length && !task.tasks.length) process.goaldReport(file, [], state === "fail" ? "failed" : "loaded");
  } else {
    process.goaldReport(file, names, OUTCOMES[state] ?? (broken ? "unrun" : "skipped"));
  }
}

export default class Reporter {
  // Up to Vitest 3.
  onFinished(files = []) {
    if (!this.reported) for (const file of files) report(file.filepath, file, [], false);
    this.reported = true;
  }

  // From Vitest 3.
  onTestRunEnd(modules) {
    this.onFinished(modules.map((module) => module.task));
  }
}
