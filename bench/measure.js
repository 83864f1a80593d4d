import { execFile, spawnSync } from 'node:child_process';
import { createPublicKey, sign, verify } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { ENV, Process, file } from '../test/support/cli.js';
import { seeded } from '../test/support/random.js';
import { Signer } from '../test/support/signer.js';

/** Fresh data on every run, so that nothing is tuned to it. */
export const dice = seeded(Number(process.env.BENCH_SEED ?? Date.now() % 1e9));

export const quantile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
export const median = (values) => quantile(values, 0.5);
export const onPath = (program) => spawnSync('sh', ['-c', `command -v ${program}`]).status === 0;

export async function shell(script, ...args) {
  const { code, stderr } = await new Process(['sh', '-c', script, 'sh', ...args]).done;
  if (code !== 0) throw new Error(`${args.join(' ')} exited ${code}: ${stderr}`);
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export async function medianOf(count, measure) {
  const values = [];
  for (let index = 0; index < count; index++) values.push(await measure(index));
  return median(values);
}

/** Median wall time of each command, run in turns so that a busy moment is shared. */
export function processTimes(commands, rounds = 40) {
  const times = commands.map(() => []);
  for (let round = 0; round < rounds; round++) {
    commands.forEach(([program, ...args], index) => {
      const start = performance.now();
      const { status, stderr } = spawnSync(program, args, {
        env: { ...ENV, CHECKPOINT_DISABLE: '1' },
        maxBuffer: 2 ** 30,
      });
      times[index].push(performance.now() - start);
      if (status !== 0) throw new Error(`${program} ${args.join(' ')}: ${stderr}`);
    });
  }
  return times.map(median);
}

/** Signature checks alone, on every core. */
export function bareChecks(count) {
  const { secret } = new Signer();
  const [key, message] = [createPublicKey(secret), Buffer.alloc(600)];
  const signature = sign(null, message, secret);
  return timed(() =>
    Promise.all(Array.from({ length: count }, () => promisify(verify)(null, message, key, signature))),
  );
}

export const residentMiB = (pid) =>
  Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

/** User and system time of all threads. Linux counts in hundredths of a second. */
export function cpuMs(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

export const loopbackBytes = () => Number(/lo:\s*(\d+)/.exec(readFileSync('/proc/self/net/dev', 'utf8'))[1]);

/** Answers a second on 16 connections, going round the paths in order. Undefined without wrk. */
export async function requestRate(origin, paths, seconds = 4) {
  if (!onPath('wrk')) return undefined;
  const script = file(
    'paths.lua',
    `local paths = {${paths.map((path) => JSON.stringify(path))}}\nlocal at = 0\nrequest = function() at = at % #paths + 1; return wrk.format("GET", paths[at]) end\n`,
  );
  const { stdout } = await promisify(execFile)('wrk', [
    '-t1',
    '-c16',
    `-d${seconds}s`,
    '--timeout',
    '10s',
    '-s',
    script,
    origin,
  ]);
  if (stdout.includes('Non-2xx')) throw new Error(`${origin}${paths[0]} answered with errors:\n${stdout}`);
  return Number(/Requests\/sec:\s+([\d.]+)/.exec(stdout)[1]);
}

/** Answers a second with 16 questions in flight, each a line such as `NAME A`. Undefined without dnsperf. */
export async function dnsRate({ host, port }, questions, seconds = 4) {
  if (!onPath('dnsperf')) return undefined;
  const ask = ['-s', host, '-p', String(port), '-d', file('questions', `${questions.join('\n')}\n`), '-q', '16', '-e'];
  // Once through, to fill whatever cache there is.
  await promisify(execFile)('dnsperf', [...ask, '-n', '1']);
  const { stdout } = await promisify(execFile)('dnsperf', [...ask, '-l', String(seconds)]);
  if (!/NOERROR \d+ \(100/.test(stdout)) throw new Error(`DNS answered with errors:\n${stdout}`);
  return Number(/Queries per second:\s+([\d.]+)/.exec(stdout)[1]);
}

/** Each has 5 tags out of a pool that grows with the count, so that a tag always has about 250, and 4 metadata keys. */
export function generateServices(count, extra = {}) {
  const pool = Math.max(10, count / 50);
  return Array.from({ length: count }, (_, index) => {
    const tags = new Set();
    while (tags.size < 5) tags.add(`tag-${dice.below(pool)}`);
    const metadata = {
      url: `http://10.${index >> 16}.${(index >> 8) & 255}.${index & 255}:8080`,
      region: `region-${dice.below(8)}`,
      version: `1.${dice.below(30)}`,
      build: dice.hex(8),
    };
    return {
      name: `${dice.pick(['api', 'worker', 'agent', 'cache'])}-${dice.hex(8)}-${index}`,
      tags: [...tags],
      metadata,
      ...extra,
    };
  });
}

export function figure(value, unit = '') {
  if (value === undefined) return '';
  if (unit === 'ms' && value >= 1000) return `${(value / 1000).toFixed(value >= 10_000 ? 0 : 1)} s`;
  return `${(value >= 100 ? Math.round(value) : Number(value.toPrecision(2))).toLocaleString('en-US')} ${unit}`.trim();
}

/** As Markdown, ready for the docs. */
export function printTable(titles, rows) {
  const widths = titles.map((_, index) => Math.max(...[titles, ...rows].map((row) => String(row[index]).length)));
  const line = (row) => `| ${row.map((cell, index) => String(cell).padEnd(widths[index])).join(' | ')} |`;
  console.log(['', line(titles), line(widths.map((width) => '-'.repeat(width))), ...rows.map(line), ''].join('\n'));
}

export const progress = (text) => console.error(`${new Date().toTimeString().slice(0, 8)} ${text}`);
