#!/usr/bin/env node
// An older Node would load the program, and then fail in ways that do not name the cause.
if (parseInt(process.versions.node, 10) >= 26) require('../dist/cli.cjs');
else {
  console.error(`error: leyline needs Node 26 or later, and ${process.execPath} is ${process.version}`);
  process.exitCode = 1;
}
