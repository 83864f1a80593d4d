#!/usr/bin/env node
// Runs the bundled CLI from V8's code cache, which saves a fifth of a short command's time. Under another version of
// Node than the one that built it, V8 ignores the cache and compiles the source.
const { readFileSync } = require('node:fs');
const { Script } = require('node:vm');

const filename = `${__dirname}/../dist/cli-main.cjs`;
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData: readFileSync(`${filename}.cache`) });
script.runInThisContext()((id) => require(id.startsWith('./') ? `../dist/${id}` : id));
