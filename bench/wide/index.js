// Times every command and route at each size, with the longest that each kept a node from answering.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { BIN, file } from '../../test/support/cli.js';
import { disposeAll } from '../../test/support/dispose.js';
import { startOldPeer } from '../../test/support/old-peer.js';
import { Signer } from '../../test/support/signer.js';
import { preparedHomes } from '../../test/support/prepared-homes.js';
import { dice, figure, generateServices, medianOf, printTable, progress, shell, timed } from '../measure.js';
import { load, upheavals } from './changes.js';
import { agents, commands, inProcess } from './programs.js';
import { besideWrites, proxies, routes } from './requests.js';

/** Services and providers. The argument, such as `100000x1000`, gives another case in their place. */
const CASES = [
  [10, 1],
  [10_000, 1000],
  [100_000, 1],
];
const MOST_STALL_MS = 250;

const PROBE = fileURLToPath(new URL('stall-probe.cjs', import.meta.url));

/** Gives the longest stall that any node has logged since the last call. */
function stallsIn(log) {
  let seen = 0;
  return async () => {
    // A node logs a stall in the turn after it.
    await sleep(10);
    const gaps = readFileSync(log, 'utf8').split('\n').slice(seen, -1);
    seen += gaps.length;
    return Math.max(0, ...gaps.map(Number));
  };
}

const WORDS = Array.from({ length: 2000 }, () => dice.hex(8).replace(/\d/g, (digit) => 'ghklmnprtu'[digit]));
const described = (service) => ({ ...service, description: [1, 2, 3, 4].map(() => dice.pick(WORDS)).join(' ') });

async function measureCase(count, providers, record) {
  const services = generateServices(count, { ttl: 3_600_000 }).map(described);
  const signers = providers > 1 ? Array.from({ length: providers }, () => new Signer()) : [];
  const peer = await startOldPeer();
  const [provider, node] = await preparedHomes(2, [peer, ...signers]);
  const log = file('stalls', '');
  for (const home of [provider, node])
    home.env = { NODE_OPTIONS: `--require ${JSON.stringify(PROBE)}`, STALL_LOG: log };
  await provider.serve();
  await node.serve('--peer', provider.listen, '--dns', '0', '--http', '0');
  const output = file('output', '');
  // Output goes to a file, so that reading it here is not part of the time.
  const cli = (home, ...args) => shell(`"$@" > ${output}`, process.execPath, BIN, '--home', home.path, ...args);
  const any = () => dice.pick(services);
  const stall = stallsIn(log);
  const time = async (title, work, rounds = 1) => {
    await stall();
    record(title, await medianOf(rounds, () => timed(work)), await stall());
  };
  const keys = (providers > 1 ? signers : [provider]).map(({ key }) => key);
  const scene = {
    services,
    count,
    providers,
    signers,
    keys,
    peer,
    provider,
    node,
    output,
    cli,
    any,
    time,
  };
  for (const step of [load, routes, proxies, commands, agents, besideWrites, inProcess, upheavals]) await step(scene);
}

export async function wide(only) {
  const cases = only ? [only.split('x').map(Number)] : CASES;
  const rows = new Map();
  for (const [column, [count, providers]] of cases.entries()) {
    progress(`${count} services of ${providers} providers`);
    await measureCase(count, providers, (title, took, stall) => {
      progress(`${title}: ${figure(took, 'ms')}, stall ${Math.round(stall)} ms`);
      const row = rows.get(title) ?? { times: cases.map(() => ''), stall: 0 };
      row.times[column] = figure(took, 'ms');
      rows.set(title, { ...row, stall: Math.max(row.stall, stall) });
    });
    await disposeAll();
  }
  const stall = (ms) => (ms >= MOST_STALL_MS ? `**${figure(ms, 'ms')}**` : figure(Math.round(ms), 'ms'));
  printTable(
    ['Services / providers', ...cases.map((each) => each.map((number) => figure(number)).join(' / ')), 'Longest stall'],
    [...rows].map(([title, row]) => [title, ...row.times, stall(row.stall)]),
  );
}
