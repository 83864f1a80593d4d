// Preloaded into a node to make time pass: its wall clock, its monotonic clock and its timers all jump together.
// On SIGWINCH it reads `{at, offset, report}` from a file. `at` is a true time, so that a whole fleet jumps at once.
const { readFileSync, writeFileSync } = require('node:fs');

const real = { now: Date.now, elapsed: performance.now.bind(performance), setTimeout, setInterval, clearTimeout };
const read = () => JSON.parse(readFileSync(process.env.WARP_FILE, 'utf8'));
let [before, next] = [read(), read()];
const offset = () => (real.now() >= next.at ? next : before).offset;
Date.now = () => real.now() + offset();
globalThis.Date = new Proxy(Date, { construct: (Real, args) => new Real(...(args.length > 0 ? args : [Date.now()])) });
performance.now = () => real.elapsed() + offset();

const timers = new Map();

function track(start, repeats) {
  return (callback, delay = 1, ...args) => {
    const fire = () => {
      if (repeats) timers.get(timer).due = performance.now() + delay;
      else clearTimeout(timer);
      callback(...args);
    };
    const timer = start(fire, delay);
    timers.set(timer, { due: performance.now() + delay, fire });
    timer.refresh = () => {
      timers.set(timer, { due: performance.now() + delay, fire });
      return Object.getPrototypeOf(timer).refresh.call(timer);
    };
    return timer;
  };
}

globalThis.setTimeout = track(real.setTimeout, false);
globalThis.setInterval = track(real.setInterval, true);
globalThis.clearTimeout = globalThis.clearInterval = (timer) => {
  timers.delete(timer);
  real.clearTimeout(timer);
};

function jump({ report }) {
  for (const [timer, { due, fire }] of [...timers].sort(([, a], [, b]) => a.due - b.due))
    if (due <= performance.now() && timers.has(timer)) fire();
  if (!report) return;
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  // V8 goes on compiling for days, which is no leak.
  const code = require('node:v8').getHeapCodeStatistics();
  const held = {
    bytes: heapUsed + arrayBuffers - code.code_and_metadata_size - code.bytecode_and_metadata_size,
    timers: timers.size,
    handles: process.getActiveResourcesInfo().length,
  };
  writeFileSync(`${report}.${process.pid}`, JSON.stringify(held));
}

process.on('SIGWINCH', () => {
  [before, next] = [next, read()];
  real.setTimeout(jump, Math.max(0, next.at - real.now()) + 2, next);
});
