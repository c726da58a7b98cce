// A Jest results processor that reports each test's outcome.
module.exports = (results) => {
  for (const file of results.testResults) {
    if (file.testExecError) process.goaldReport(file.testFilePath, [], "failed");
    for (const test of file.testResults) {
      const outcome = ["passed", "failed"].includes(test.status) ? test.status : "skipped";
      process.goaldReport(file.testFilePath, [...test.ancestorTitles, test.title], outcome);
    }
  }
  return results;
};
