// What a fleet's dead and past members cost a pass and a join, beside a fleet of two.
import { createServer } from 'node:net';
import { Home, listening, serve } from '../test/support/cli.js';
import { certified, journalSize, seededHome } from '../test/support/seeded-home.js';
import { Signer } from '../test/support/signer.js';
import { figure, median, printTable, timed } from './measure.js';

const ROUNDS = 15;

/** The past members have only just expired, which is when they cost most. The dead ones accept and never answer. */
async function fleetWith({ dead, past }) {
  const founder = new Signer();
  const mute = `/ip4/127.0.0.1/tcp/${await listening(createServer())}`;
  const signers = (length) => Array.from({ length }, () => new Signer());
  const issuer = seededHome(founder, [
    ...signers(past).map((each) => certified(founder, each, { expiresAt: Date.now() })),
    ...signers(dead).flatMap((each) => [
      certified(founder, each),
      ['peers', each.key, { addresses: [mute], lastSeen: Date.now() - 86_400_000 }],
    ]),
  ]);
  await issuer.serve();
  const member = await serve();
  await member.register('api', '--url', 'http://127.0.0.1:1');
  await member.join(issuer);
  const job = Object.assign(new Home(), { env: { LEYLINE_PASS: (await issuer.json(['pass', '--name', 'ci'])).pass } });
  const { token } = await issuer.json(['invite', '--uses', String(ROUNDS), '--valid', '1h']);
  return { issuer, job, token };
}

/** The median for each fleet, taken in turns so that a busy moment is shared. */
async function inTurns(fleets, measure) {
  const values = fleets.map(() => []);
  for (let round = 0; round < ROUNDS; round++)
    for (const [index, fleet] of fleets.entries()) values[index].push(await measure(fleet));
  return values.map(median);
}

export async function history() {
  const small = await fleetWith({ dead: 0, past: 0 });
  const [old, busy] = [await fleetWith({ dead: 60, past: 5000 }), await fleetWith({ dead: 0, past: 5000 })];
  const resolving = (...args) => inTurns([small, old], ({ job }) => timed(() => job.json(['resolve', 'api', ...args])));
  const rows = [
    ['`resolve` with a pass, 60 dead and 5,000 past members', 'ms', await resolving()],
    ['The same with `--wait`', 'ms', await resolving('--wait', '2m')],
  ];
  const disk = new Map([small, busy].map((fleet) => [fleet, []]));
  const joining = await inTurns([small, busy], async (fleet) => {
    const [home, before] = [new Home(), journalSize(fleet.issuer)];
    const time = await timed(() => home.json(['join', fleet.token]));
    disk.get(fleet).push(journalSize(fleet.issuer) - before + journalSize(home));
    return time;
  });
  rows.push(
    ['`join`, 5,000 past members', 'ms', joining],
    ['Its disk, at both ends', 'B', [...disk.values()].map(median)],
  );
  printTable(
    ['', 'Fleet of two', 'With a history', 'Ratio'],
    rows.map(([title, unit, [few, many]]) => [
      title,
      figure(few, unit),
      figure(many, unit),
      `${(many / few).toFixed(2)}×`,
    ]),
  );
}
