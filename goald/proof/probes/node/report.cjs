// Appends records to the report that goald reads after a check.
const { appendFileSync } = require("fs");

module.exports = function openReport(runner, path) {
  const seen = new Map();
  const write = (record) => appendFileSync(path, JSON.stringify({ runner, ...record }) + "\n");
  write({});
  return (file, names, outcome) => {
    const name = names.join("::");
    const count = (seen.get(`${file}::${name}`) || 0) + 1;
    seen.set(`${file}::${name}`, count);
    write({ file, name: name && count > 1 ? `${name} #${count}` : name, outcome });
  };
};
