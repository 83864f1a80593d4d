// Prints each signal that it gets. SIGUSR2 is only printed; SIGTERM also ends it.
for (const signal of ['SIGINT', 'SIGHUP', 'SIGUSR2', 'SIGTERM']) {
  process.on(signal, () => {
    console.log(`got ${signal}`);
    if (signal === 'SIGTERM') process.exit(7);
  });
}
console.log(`ready under ${process.ppid}`);
setTimeout(() => process.exit(1), 60_000);
