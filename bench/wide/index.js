// Times every command and route at each size, with the longest that each kept a node from answering.
import { fileURLToPath } from 'node:url';
import { BIN, file } from '../../test/support/cli.js';
import { disposeAll } from '../../test/support/dispose.js';
import { startOldPeer } from '../../test/support/old-peer.js';
import { Signer } from '../../test/support/signer.js';
import { preparedHomes } from '../contenders/leyline.js';
import { dice, figure, generateServices, medianOf, printTable, progress, shell, timed } from '../measure.js';
import { load, upheavals } from './changes.js';
import { besideWrites, commands, inProcess, routes } from './reads.js';

const CASES = [
  [10, 1],
  [10_000, 1],
  [100_000, 1],
  [10_000, 1000],
  [100_000, 1000],
];
const STALL_MS = 50;

const PROBE = fileURLToPath(new URL('stall-probe.cjs', import.meta.url));

async function stallOf({ node }) {
  const before = node.lines.length;
  node.child.kill('SIGUSR2');
  await node.until(({ lines }) => lines.length > before);
  return node.lines.at(-1);
}

async function measureCase(count, providers, record) {
  const services = generateServices(count, { ttl: 3_600_000 });
  const signers = providers > 1 ? Array.from({ length: providers }, () => new Signer()) : [];
  const peer = await startOldPeer();
  const [provider, node] = await preparedHomes(2, [peer, ...signers]);
  for (const home of [provider, node]) home.env = { NODE_OPTIONS: `--require ${JSON.stringify(PROBE)}` };
  await provider.serve();
  await node.serve('--peer', provider.listen, '--dns', '0', '--http', '0');
  const output = file('output', '');
  // Output goes to a file, so that reading it here is not part of the time.
  const cli = (home, ...args) => shell(`"$@" > ${output}`, process.execPath, BIN, '--home', home.path, ...args);
  const any = () => dice.pick(services);
  const stall = async () =>
    Math.max(...(await Promise.all([provider, node].filter((home) => home.node.code === undefined).map(stallOf))));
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
    stall,
    time,
    record,
  };
  for (const step of [load, routes, commands, besideWrites, inProcess, upheavals]) await step(scene);
}

export async function wide(only) {
  const cases = CASES.filter((each) => !only || each.join('x') === only);
  const rows = new Map();
  for (const [column, [count, providers]] of cases.entries()) {
    progress(`${count} services of ${providers} providers`);
    await measureCase(count, providers, (title, took, stall) => {
      const row = rows.get(title) ?? { times: cases.map(() => ''), stall: 0 };
      row.times[column] = figure(took, 'ms');
      rows.set(title, { ...row, stall: Math.max(row.stall, stall) });
    });
    await disposeAll();
  }
  const stall = (ms) => (ms > STALL_MS ? `**${figure(ms, 'ms')}**` : figure(Math.round(ms), 'ms'));
  printTable(
    ['Services / providers', ...cases.map((each) => each.map((number) => figure(number)).join(' / ')), 'Longest stall'],
    [...rows].map(([title, row]) => [title, ...row.times, stall(row.stall)]),
  );
}
