// The targets that have no peer to compare with: each is a ratio to a floor, or to a smaller size, in the same run.
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { BIN, Home, Process } from '../test/support/cli.js';
import { disposeAll } from '../test/support/dispose.js';
import { eventually } from '../test/support/wait.js';
import { preparedHomes } from '../test/support/prepared-homes.js';
import { changesAt, get, holding, post } from './contenders/leyline.js';
import {
  dice,
  figure,
  generateServices,
  medianOf,
  printTable,
  processTimes,
  progress,
  quantile,
  residentMiB,
  timed,
} from './measure.js';

const SATURATED_MS = 60_000;
const LOOKUP_EVERY_MS = 5;

/** Until the node first gives a service of its own, which need not be the first that it signs. */
function startToLookup(home, name) {
  return timed(() =>
    Promise.all([
      home.serve(),
      eventually(async () => (await get(home, `/v1/services?name=${name}&exact`)).json().length > 0, 120_000, 5),
    ]),
  );
}

/** The 99th percentile. They go on a fixed beat whether or not earlier ones are back, so a stall cannot hide its own cost. */
async function lookupsDuring(home, path, work) {
  const times = [];
  let isDone = false;
  const done = work.finally(() => (isDone = true));
  while (!isDone || times.length === 0) {
    // A miss takes as long as a hit, whatever its status.
    times.push(timed(() => home.http(path())));
    await sleep(LOOKUP_EVERY_MS);
  }
  await done;
  return quantile(await Promise.all(times), 0.99);
}

async function atSize(count) {
  progress(`${count} services`);
  const [provider, consumer] = await preparedHomes(2);
  const services = generateServices(count, { ttl: '1h' });
  await provider.serve();
  await post(provider, services);
  const join = await timed(() => consumer.serve('--peer', provider.listen).then(() => holding(consumer, count)));

  const kinds = {
    name: ({ name }) => `name=${name}&exact`,
    tag: ({ tags }) => `tag=${tags[0]}&tag=${tags[1]}&all-tags`,
    metadata: ({ metadata }) => `meta=build%3D${metadata.build}`,
  };
  const lookup = (kind) => timed(() => get(consumer, `/v1/services?${kinds[kind](dice.pick(services))}`));
  const lookups = {};
  for (const kind of [...Object.keys(kinds), ...Object.keys(kinds)])
    lookups[kind] = await medianOf(2000, () => lookup(kind));
  const memory = Math.max(...[provider, consumer].map(({ status }) => residentMiB(status.pid)));
  const leyline = (home, ...args) => [
    process.execPath,
    BIN,
    '--home',
    home.path,
    'discover',
    '--json',
    '--name',
    services[0].name,
    ...args,
  ];
  const [command, shortLived] = processTimes(
    [leyline(consumer), leyline(new Home(), '--peer', provider.listen, '--trust', provider.key)],
    9,
  );

  const anyName = () => `/v1/services?${kinds.name(dice.pick(services))}`;
  await consumer.json(['trust', 'remove', provider.key]);
  await holding(consumer, 0);
  const syncing = await lookupsDuring(
    consumer,
    anyName,
    consumer.allow(provider).then(() => holding(consumer, count)),
  );
  await consumer.node.kill();
  await consumer.serve('--peer', provider.listen);
  const starting = await lookupsDuring(consumer, anyName, holding(consumer, count));

  await consumer.node.kill();
  await provider.node.kill();
  const ownStart = await startToLookup(provider, dice.pick(services).name);
  await disposeAll();
  return { ownStart, join, lookups, memory, command, shortLived, syncing, starting };
}

async function falseRemovals() {
  progress('a minute with every core saturated');
  const homes = await preparedHomes(3);
  let removals = 0;
  for (const home of homes) await post(await home.serve('--peer', homes[0].listen), generateServices(10));
  for (const home of homes)
    await holding(home, 20)
      .then(() => changesAt(home))
      .then((changes) => changes.on('removed', () => removals++));
  const burn = `for (const end = Date.now() + ${SATURATED_MS}; Date.now() < end; );`;
  await Promise.all(
    Array.from({ length: 4 * availableParallelism() }, () => new Process([process.execPath, '-e', burn]).done),
  );
  const counted = removals;
  await disposeAll();
  return counted;
}

export async function scale() {
  const [small, medium, large] = [await atSize(100), await atSize(10_000), await atSize(100_000)];
  const removals = await falseRemovals();
  const row = (title, detail, value, most, unit = '×') => [
    title,
    detail,
    unit === '×' ? `${value.toFixed(2)}×` : figure(value, unit),
    `at most ${most}${unit === '×' ? unit : ` ${unit}`}`.trim(),
    value <= most ? 'yes' : '**no**',
  ];
  const pairOf = (a, b) => `${figure(a, 'ms')} over ${figure(b, 'ms')}`;
  printTable(
    ['Measure', 'From', 'Figure', 'Target', 'Met'],
    [
      row('New node holding 100,000, over 10,000', pairOf(large.join, medium.join), large.join / medium.join, 12),
      row(
        'First lookup after a start with 100,000 of its own, over 100',
        pairOf(large.ownStart, small.ownStart),
        large.ownStart / small.ownStart,
        4,
      ),
      row('Memory with 100,000 services', 'the larger of provider and consumer', large.memory, 400, 'MiB'),
      ...Object.entries(large.lookups).map(([kind, time]) =>
        row(
          `Lookup by ${kind} at 100,000, over 10,000`,
          `${pairOf(time, medium.lookups[kind])} (${figure(small.lookups[kind], 'ms')} at 100)`,
          time / medium.lookups[kind],
          2,
        ),
      ),
      row('CLI lookup at 100,000, over 100', pairOf(large.command, small.command), large.command / small.command, 2),
      row('Lookups during a 100,000-service sync, p99', `one every ${LOOKUP_EVERY_MS} ms`, large.syncing, 250, 'ms'),
      row('The same at a starting node', 'which holds a lookup for up to 1 s on purpose', large.starting, 1250, 'ms'),
      row('`discover --peer` with no node, 100 services', '', small.shortLived, 500, 'ms'),
      row('`discover --peer` with no node, 100,000', '', large.shortLived, 500, 'ms'),
      row('False removals in a minute of saturated cores', 'four busy processes a core', removals, 0, ''),
    ],
  );
}
