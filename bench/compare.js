// Puts leyline, Consul and Serf through the same measures.
import { setTimeout as sleep } from 'node:timers/promises';
import { disposeAll } from '../test/support/dispose.js';
import { consul } from './contenders/consul.js';
import { leyline } from './contenders/leyline.js';
import { serfContender } from './contenders/serf.js';
import {
  cpuMs,
  dice,
  dnsRate,
  figure,
  generateServices,
  loopbackBytes,
  median,
  medianOf,
  onPath,
  printTable,
  processTimes,
  progress,
  requestRate,
  residentMiB,
  timed,
} from './measure.js';

const ROUNDS = 3;
/** A freeze falls anywhere between two probes, so its time varies by a second. */
const FREEZE_ROUNDS = 7;
/** The host's speed drifts from minute to minute, so for the close measures the contenders take turns this often. */
const TURNS = 5;
const TURN_SECONDS = 2;
const IDLE_MS = 20_000;
const indexes = (size) => Array.from({ length: size }, (_, index) => index);

async function started(contender, size, options) {
  const cluster = await contender.prepare(size, options);
  const coldStart = await timed(() => Promise.all([...indexes(size).map(cluster.startNode), cluster.firstLookup()]));
  await cluster.formed();
  return Object.assign(cluster, { size, coldStart });
}

/** From an action on node 1 until every other node has reported the change. */
async function untilSeen(cluster, type, name, action) {
  const watches = await Promise.all(
    indexes(cluster.size)
      .filter((index) => index !== 1)
      .map((index) => cluster.expect(index, type, name)),
  );
  let acting;
  const time = await timed(() => ((acting = action()), Promise.all(watches.map(({ seen }) => seen))));
  await acting;
  return time;
}

function propagation(cluster, count, turn) {
  return medianOf(count, async (round) => {
    const name = `new-${turn}-${round}`;
    await sleep(20 + dice.below(100));
    return untilSeen(cluster, 'added', name, () => cluster.register(1, name));
  });
}

/** Sets a row to the median of each contender's turns. */
async function inTurns(sides, row, measure) {
  const figures = sides.map(() => []);
  for (let turn = 0; turn < TURNS; turn++)
    for (const [index, side] of sides.entries()) figures[index].push(await measure(side, turn));
  for (const [index, { found }] of sides.entries()) found[row] = median(figures[index]);
}

async function startAll(sides, size, options) {
  await disposeAll();
  for (const side of sides) side.cluster = await started(side.contender, size, options);
}

async function failures({ contender, found }) {
  const coldStarts = [];
  for (const [row, signal] of Object.entries({ crash: 'SIGKILL', freeze: 'SIGSTOP', stop: 'SIGINT' })) {
    progress(`${contender.title}: ${row}`);
    found[row] = await medianOf(row === 'freeze' ? FREEZE_ROUNDS : ROUNDS, async () => {
      await disposeAll();
      const cluster = await started(contender, 3);
      coldStarts.push(cluster.coldStart);
      await sleep(1000 + dice.below(1000));
      return untilSeen(cluster, 'removed', 'first', () => cluster.process(1).child.kill(signal));
    });
  }
  found.coldStart = median(coldStarts);
}

/** Alone, since all loopback traffic is counted. */
async function sixteenNodes({ contender, found }) {
  progress(`${contender.title}: 16 nodes`);
  await disposeAll();
  const cluster = await started(contender, 16);
  await sleep(15_000);
  const cpu = () => indexes(16).reduce((sum, index) => sum + cpuMs(cluster.pid(index)), 0);
  const [cpuBefore, bytesBefore] = [cpu(), loopbackBytes()];
  await sleep(IDLE_MS);
  found.idleCpu = (100 * (cpu() - cpuBefore)) / 16 / IDLE_MS;
  found.idleBytes = (loopbackBytes() - bytesBefore) / 16 / (IDLE_MS / 1000);
  found.register16 = await propagation(cluster, 30, 0);
}

async function registering(sides) {
  progress('registering and looking up');
  await startAll(sides, 3);
  await sleep(10_000);
  for (const { cluster, found } of sides)
    found.idleMemory = median(indexes(3).map((index) => residentMiB(cluster.pid(index))));
  await inTurns(sides, 'register', ({ cluster }, turn) => propagation(cluster, 12, turn));
  const services = generateServices(10_000);
  for (const side of sides) {
    const { cluster, found } = side;
    if (cluster.bulk.agent) found.bulk = await timed(() => cluster.bulk.agent(services));
    side.lookups = await cluster.lookups(services);
  }
  const times = processTimes(
    sides.map(({ lookups }) => lookups.command),
    100,
  );
  for (const [index, { found }] of sides.entries()) found.command = times[index];
  await lookupRates(sides.filter(({ lookups }) => lookups.name));

  for (const { contender, cluster, found } of sides) {
    found.bulkCatalog = found.bulk;
    if (!cluster.bulk.catalog) continue;
    await disposeAll();
    const fresh = await started(contender, 3);
    found.bulkCatalog = await timed(() => fresh.bulk.catalog(services));
  }
}

async function lookupRates(sides) {
  const rate = (row, kind) => inTurns(sides, row, ({ lookups }) => requestRate(...lookups[kind], TURN_SECONDS));
  const memory = ({ cluster, lookups }) => residentMiB(cluster.pid(lookups.memoryOf));
  await rate('byName', 'name');
  await rate('byNameCached', 'nameCached');
  // Before Consul is given its second copy of the services, and after leyline has answered both kinds of lookup.
  for (const side of sides) {
    side.found.memory = memory(side);
    side.lookups.byTag = await side.lookups.tag();
  }
  await rate('byTag', 'byTag');
  for (const side of sides) if (!side.lookups.copiesForTags) side.found.memory = memory(side);
  await rate('byTagCached', 'tagCached');
}

/** What proxies and resolvers ask: 200 names of 5 instances, from a node that does not offer them. */
async function proxyRates(sides) {
  progress("DNS and Consul's API");
  await startAll(sides, 3, { dns: true });
  const names = generateServices(200).map(({ name }) => name);
  const instances = names.flatMap((name, index) =>
    indexes(5).map((each) => ({ name, id: `${name}-${each}`, host: `10.1.${index}.${each + 1}`, port: 8080 })),
  );
  for (const side of sides) side.places = await side.cluster.instances(instances);
  const dns =
    (type) =>
    ({ places: { dns, zone } }) =>
      dnsRate(
        dns,
        names.map((name) => `${name}.service.${zone} ${type}`),
        TURN_SECONDS,
      );
  await inTurns(sides, 'dnsA', dns('A'));
  await inTurns(sides, 'dnsSrv', dns('SRV'));
  await inTurns(sides, 'health', ({ places: { health } }) =>
    requestRate(health.origin, names.map(health.path), TURN_SECONDS),
  );
}

/** `times`: how many times better than Consul (or, with `both`, than Serf too). `most`: a ceiling of leyline's own. */
const ROWS = [
  ['crash', '`kill -9`, to gone everywhere', 'ms', { times: 100, both: true }],
  ['freeze', 'Frozen process, to gone everywhere', 'ms', { times: 1.5, both: true }],
  ['stop', 'Clean stop, to gone everywhere', 'ms', { times: 10, both: true }],
  ['coldStart', 'Cold start to first remote lookup', 'ms', { times: 5 }],
  ['register', 'Register, to seen on the other 2 nodes', 'ms', { times: 1 }],
  ['register16', 'Register, to seen on the other 15', 'ms', { times: 0.6 }],
  ['bulk', 'Register 10,000, to seen on another node', 'ms', { times: 10 }],
  ['bulkCatalog', 'The same, Consul by catalog transactions', 'ms', {}],
  ['dnsA', 'DNS answers a second, A', '', { times: 2 }],
  ['dnsSrv', 'DNS answers a second, SRV', '', { times: 2 }],
  ['health', '`/v1/health/service/NAME` a second', '', { times: 2 }],
  ['byName', 'Lookups by whole name a second', '', { times: 2 }],
  ['byNameCached', 'The same, 100 names over and over (cached)', '', {}],
  ['byTag', 'Lookups by tag a second, 250 matches', '', { times: 10 }],
  ['byTagCached', 'The same, 10 tags over and over (cached)', '', { times: 10 }],
  ['command', 'CLI lookup, whole process', 'ms', { times: 0.85 }],
  ['idleMemory', 'Memory, idle', 'MiB', { most: 80 }],
  ['memory', 'Memory, 10,000 services after lookups', 'MiB', { times: 2 }],
  ['idleCpu', 'Idle CPU of each of 16 nodes', '%', { times: 1 }],
  ['idleBytes', 'Idle traffic of each of 16 nodes', 'B/s', { times: 1 }],
];

export async function compare(only) {
  const all = [leyline, consul, serfContender].filter(({ title }) => !only || title.toLowerCase().includes(only));
  const contenders = all.filter(({ program }) => !program || onPath(program));
  for (const program of ['consul', 'serf', 'wrk', 'dnsperf'].filter((each) => !onPath(each)))
    console.log(`${program} is not on PATH, so its figures are missing.`);
  console.log([...new Set(contenders.map(({ version }) => version()))].join('; '));
  const sides = contenders.map((contender) => ({ contender, found: {} }));
  for (const side of sides) for (const measure of [failures, sixteenNodes]) await measure(side);
  await registering(sides);
  await proxyRates(sides.filter(({ cluster }) => cluster.instances));
  await disposeAll();
  const results = sides.map(({ contender, found }) => ({ ...contender, ...found }));

  const ours = results.find(({ program }) => !program) ?? {};
  const rows = ROWS.map(([key, title, unit, { times, both, most }]) => {
    const rivals = results.filter(
      (each) => (each.program === 'consul' || (both && each.program)) && each[key] !== undefined,
    );
    // Against whichever rival did best.
    const ratio = Math.min(...rivals.map((rival) => (unit ? rival[key] / ours[key] : ours[key] / rival[key])));
    const compared = Number.isFinite(ratio);
    const met = most ? ours[key] <= most : times && compared ? ratio >= times : undefined;
    const target = most ? `at most ${figure(most, unit)}` : times ? `${times}×` : '';
    return [
      title,
      ...results.map((each) => figure(each[key], unit)),
      compared ? `${figure(ratio)}×` : '',
      target,
      met === undefined ? '' : met ? 'yes' : '**no**',
    ];
  });
  printTable(['Measure', ...results.map(({ title }) => title), 'Ratio', 'Target', 'Met'], rows);
}
