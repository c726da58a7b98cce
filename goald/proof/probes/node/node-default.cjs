// What node:test prints to a pipe by default, which it stops doing once any reporter is named.
const { spec, tap } = require("node:test/reporters");

module.exports = parseInt(process.versions.node, 10) >= 23 ? spec : tap;
