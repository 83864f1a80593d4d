// npm run bench [-- PART [ARGUMENT]]. Everything runs in a network namespace of its own, with only loopback.
import { spawnSync } from 'node:child_process';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { disposeAll } from '../test/support/dispose.js';

const PARTS = {
  compare: 'compare',
  connect: 'connect',
  history: 'history',
  scale: 'scale',
  floors: 'floors',
  wide: 'wide/index',
  simulate: 'simulate',
  fleet: 'fleet',
  soak: 'soak',
};
const [part, argument] = process.argv.slice(2);

if (part && !Object.hasOwn(PARTS, part)) {
  console.error(`There is no part "${part}". Choose from: ${Object.keys(PARTS).join(', ')}.`);
  process.exitCode = 2;
} else if (!process.env.BENCH_ISOLATED) {
  const { NODE_EXTRA_CA_CERTS: _, ...env } = process.env;
  const command = [
    process.execPath,
    ...process.execArgv,
    '--max-old-space-size=14000',
    '--max-semi-space-size=64',
    ...process.argv.slice(1),
  ];
  const namespaces = process.getuid() === 0 ? ['--net'] : ['--net', '--map-root-user'];
  const { status, error } = spawnSync(
    'unshare',
    [...namespaces, 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...command],
    { stdio: 'inherit', env: { ...env, BENCH_ISOLATED: '1' } },
  );
  if (error) console.error('The benchmark needs Linux, with unshare and ip.');
  process.exitCode = status ?? 1;
} else {
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => disposeAll().then(() => process.exit(130)));
  console.log(`${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`);
  try {
    for (const name of part ? [part] : ['compare', 'connect', 'scale', 'floors'])
      await (await import(`./${PARTS[name]}.js`))[name](argument);
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
  await disposeAll();
  process.exit();
}
