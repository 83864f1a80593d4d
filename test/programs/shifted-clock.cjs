// Preloaded into a node to step its wall clock: it reads the offset in milliseconds from a file, again on SIGWINCH.
const { readFileSync } = require('node:fs');

const trueNow = Date.now;
const read = () => Number(readFileSync(process.env.CLOCK_OFFSET_FILE, 'utf8'));
let offset = read();
process.on('SIGWINCH', () => (offset = read()));
Date.now = () => trueNow() + offset;
