// What a fleet costs follows its live members, not its history.
import pLimit from 'p-limit';
import { Home, serve } from '../support/cli.js';
import { fleet, sees } from '../support/fleet.js';
import { certified, journalSize, seededHome } from '../support/seeded-home.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';

const HOUR = 3_600_000;
const signers = (length) => Array.from({ length }, () => new Signer());

/** Resolves to the journals' sizes once they have stopped changing. */
async function settledSizes(nodes) {
  let last;
  const isSettled = () => {
    const before = last;
    last = nodes.map(journalSize);
    return String(before) === String(last);
  };
  await eventually(isSettled, 20_000, 1500);
  return last;
}

test('with the issuer stopped, 200 pass jobs leave every journal the size that it was, and an admin adds and revokes', async () => {
  const [issuer, admin, web] = await fleet('admin', 'web');
  await issuer.json(['trust', 'promote', 'admin']);
  await admin.register('api', '--url', 'http://127.0.0.1:1');
  const { pass } = await issuer.json(['pass', '--name', 'ci']);
  await issuer.stop();
  const before = await settledSizes([issuer, admin, web]);

  const job = Object.assign(new Home(), { env: { LEYLINE_PASS: pass } });
  const run = (index) => job.run(['resolve', 'api', ...(index % 2 ? ['--wait', '2m'] : [])]);
  const inTurn = pLimit(4);
  const results = await Promise.all(Array.from({ length: 200 }, (_, index) => inTurn(run, index)));
  expect(results.filter(({ code, stdout }) => code !== 0 || stdout !== 'http://127.0.0.1:1\n')).toEqual([]);
  expect(await settledSizes([issuer, admin, web])).toEqual(before);

  const fresh = await serve();
  await fresh.register('fresh');
  await fresh.join(admin);
  await admin.json(['trust', 'revoke', 'web']);
  for (const home of [fresh, job]) await sees(home, ['admin', 'api', 'fresh']);
}, 280_000);

test('after 5,000 expired joins, a new join takes the disk that the first did, and the issuer lets them go', async () => {
  async function costOfJoin(past) {
    const founder = new Signer();
    const expiresAt = Date.now() - 2 * HOUR;
    const issuer = await seededHome(
      founder,
      signers(past).map((each) => certified(founder, each, { expiresAt })),
    ).serve();
    const { token } = await issuer.json(['invite', '--uses', '2', '--valid', '1h']);
    const [before] = await settledSizes([issuer]);
    const member = new Home();
    await member.json(['join', token]);
    const listed = (await issuer.json(['trust', 'members'])).length;
    return { listed, before, onIssuer: journalSize(issuer) - before, onMember: journalSize(member) };
  }
  const [first, later] = [await costOfJoin(0), await costOfJoin(5000)];
  expect(later.listed).toBe(first.listed);
  for (const part of ['before', 'onIssuer', 'onMember']) expect(later[part]).toBeLessThan(1.5 * first[part]);
});

test("an issuer's journal grows by the same for each use of one token", async () => {
  const issuer = await serve();
  const { token } = await issuer.json(['invite', '--uses', '1000', '--valid', '1h']);
  const growth = [];
  for (let count = 0; count < 12; count++) {
    const before = journalSize(issuer);
    await new Home().json(['join', token, '--name', `job-${count}`]);
    growth.push(journalSize(issuer) - before);
  }
  expect(growth.at(-1)).toBeLessThan(1.2 * growth[2]);
});

test('a node answers while it takes in 10,000 certificates', async () => {
  const founder = new Signer();
  const issuer = await seededHome(
    founder,
    signers(10_000).map((each) => certified(founder, each)),
  ).serve();
  const member = await serve();
  const joining = member.join(issuer);
  let isDone = false;
  void joining.finally(() => (isDone = true)).catch(() => undefined);
  const times = [];
  for (const started = performance.now(); !isDone; times.push(performance.now() - started))
    await member.http('/v1/services');
  await joining;
  // One stall would be most of the join, however fast the host is.
  const longest = Math.max(...times.map((time, index) => time - (times[index - 1] ?? 0)));
  expect(longest).toBeLessThan(times.at(-1) / 4);
  expect(await member.json(['trust', 'members'])).toHaveLength(10_002);
}, 120_000);
