// Loaded into a node: adds to the file `STALL_LOG` each long gap between two turns of its event loop, in milliseconds.
const { appendFileSync } = require('node:fs');

const EVERY_MS = 2;
const SHORTEST_MS = 10;

if (process.argv.includes('serve')) {
  let last;
  setInterval(() => {
    const gap = performance.now() - last;
    if (gap >= SHORTEST_MS) appendFileSync(process.env.STALL_LOG, `${gap}\n`);
    last = performance.now();
  }, EVERY_MS).unref();
}
