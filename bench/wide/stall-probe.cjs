// Loaded into a node: on SIGUSR2, prints the longest gap between turns of its event loop since the last time.
const EVERY_MS = 2;

if (process.argv.includes('serve')) {
  let last = performance.now();
  let longest = 0;
  const turn = () => {
    const now = performance.now();
    longest = Math.max(longest, now - last);
    last = now;
  };
  setInterval(turn, EVERY_MS).unref();
  process.on('SIGUSR2', () => {
    turn();
    process.stdout.write(`${longest}\n`);
    longest = 0;
  });
}
