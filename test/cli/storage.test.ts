// CRASH_ROUNDS sets how many times a process is killed: a few by default, 200 under `npm run test:crashes`.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Home, LOOPBACK, serve } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { seeded } from '../support/random.js';
import { Signer } from '../support/signer.js';
import { eventually } from '../support/wait.js';

const ROUNDS = Number(process.env.CRASH_ROUNDS ?? 6);

/** An operation on the socket, as the CLI sends it. Resolves to its result only if the node acknowledged it. */
async function call(home, name, ...lines) {
  const response = await home.http(`/v1/call/${name}`, {
    method: 'POST',
    body: lines.map((line) => JSON.stringify(line)).join('\n'),
  });
  const { result, error } = JSON.parse(response.text().trim().split('\n')[0]);
  if (error) throw new Error(error.message);
  return result;
}

function lost(acknowledged, found) {
  const kept = new Set(found);
  return acknowledged.filter((each) => !kept.has(each));
}

test(
  `${ROUNDS} kills at random moments lose nothing that was acknowledged`,
  async () => {
    const dice = seeded(7);
    const [issuer, member] = await Promise.all([serve(), serve()]);
    const acknowledged = { services: [], keys: [], drains: [], reserved: [], revoked: [], joins: 0, rotations: 0 };
    let [serial, lastJoin] = [0];
    const changes = {
      async register() {
        const batch = serial++;
        await call(member, 'register', {}, ...[...'abc'].map((part) => ({ name: `${batch}-${part}` })));
        acknowledged.services.push(`${batch}-a`);
      },
      async trust() {
        const { key } = new Signer();
        await call(member, 'block', { keys: [key] });
        acknowledged.keys.push(key);
      },
      async join() {
        const { token, id } = (await call(issuer, 'invite', {})).invite;
        await call(member, 'join', { token });
        lastJoin = id;
        acknowledged.joins++;
      },
      async drain() {
        const name = `drained-${serial++}`;
        await call(issuer, 'register', {}, { name, expose: '127.0.0.1:1', allow: 'fleet' });
        await call(issuer, 'drain', { service: name });
        acknowledged.drains.push(name);
      },
      async reserve() {
        if (!dice.chance(0.3)) return;
        const name = `reserved-${serial++}`;
        await call(issuer, 'reserve', { service: name, for: ['role:r'] });
        acknowledged.reserved.push(name);
      },
      async pass() {
        const name = `pass-${serial++}`;
        await call(issuer, 'pass', { name, roles: ['r'] });
        await call(issuer, 'revoke', { key: name });
        acknowledged.revoked.push(name);
      },
      async rotate() {
        // A line of keys is limited to 64.
        if (acknowledged.rotations >= 30 || !dice.chance(0.15)) return;
        acknowledged.rotations++;
        retired.push(member.key);
        const { identity } = await call(member, 'rotate', {}).catch((error) => (retired.pop(), Promise.reject(error)));
        member.key = identity.publicKey;
      },
    };
    const retired = [];
    await changes.join();
    await Promise.all([changes.register(), changes.trust(), changes.drain(), changes.pass()]);

    for (let round = 0; round < ROUNDS; round++) {
      let alive = true;
      const working = Object.values(changes).map(async (change) => {
        for (; alive; await sleep(dice.below(30))) await change().catch(() => undefined);
      });
      await sleep(dice.below(250));
      const victim = dice.chance(0.25) ? issuer : member;
      alive = false;
      await victim.node.kill();
      await Promise.all(working);
      await victim.serve();

      const names = new Set((await member.http('/v1/services?provider=self')).json().map(({ name }) => name));
      const blocked = new Set((await member.http('/v1/trust')).json().map(({ publicKey }) => publicKey));
      expect(lost(acknowledged.services, names)).toEqual([]);
      expect(names.size % 3).toBe(0);
      expect(lost([issuer.key, ...acknowledged.keys], blocked)).toEqual([]);
      expect((await call(issuer, 'invites', {})).invites.map(({ id }) => id)).not.toContain(lastJoin);
      expect(retired).not.toContain(member.key);
      await eventually(async () =>
        expect((await issuer.http(`/v1/services?provider=${member.key}`)).json()).toHaveLength(names.size),
      );
      const { members } = await call(issuer, 'members', {});
      const revoked = members.filter(({ state }) => state === 'revoked').map(({ name }) => name);
      expect(lost(acknowledged.revoked, revoked)).toEqual([]);
      const { reservations } = await call(issuer, 'reserved', {});
      expect(
        lost(
          acknowledged.reserved,
          reservations.map(({ name }) => name),
        ),
      ).toEqual([]);
      const { states } = await call(issuer, 'local', { query: {} });
      expect(states.filter(({ state }) => state === 'drained').length).toBeGreaterThanOrEqual(
        acknowledged.drains.length,
      );
      expect(members.filter(({ kind }) => kind !== 'pass')).toMatchObject([
        { kind: 'issuer' },
        { publicKey: member.key, state: 'active' },
      ]);
    }
    if (process.env.CRASH_ROUNDS)
      console.log(
        Object.entries(acknowledged)
          .map(([kind, each]) => `${each.length ?? each} ${kind}`)
          .join(', '),
      );
  },
  60_000 + ROUNDS * 6000,
);

test('a rotation cut short is undone before its commit and finished after it', async () => {
  const home = new Home();
  const [identity, staged, journal] = ['identity.json', 'identity.next.json', 'state/journal'].map((name) =>
    join(home.path, name),
  );
  await home.register('api');
  const snapshot = () => ({ identity: readFileSync(identity), journal: readFileSync(journal) });
  const before = snapshot();
  await home.json(['keys', 'rotate']);
  const after = snapshot();
  for (const state of [before, after]) {
    writeFileSync(identity, before.identity);
    writeFileSync(staged, after.identity);
    writeFileSync(journal, state.journal);
    expect((await home.json(['keys', 'show'])).publicKey).toBe(JSON.parse(state.identity).publicKey);
    await home.register('other');
    expect(readFileSync(identity)).toEqual(state.identity);
  }
});

test('twenty commands at once, with a node starting and stopping among them, lose nothing', async () => {
  const home = new Home();
  later(() => home.run(['stop']));
  const keys = Array.from({ length: 10 }, () => new Signer().key).sort();
  const lifecycle = home.json(['serve', '--detach', ...LOOPBACK]).then(() => home.json(['stop']));
  const commands = keys.flatMap((key, index) => [
    () => home.register(`service-${index}`),
    () => home.json(['trust', 'allow', key]),
  ]);
  const results = await Promise.all(commands.map((command, index) => sleep(index * 60).then(command)));
  await lifecycle;
  expect(await home.names()).toHaveLength(10);
  expect((await home.json(['trust', 'list'])).map(({ publicKey }) => publicKey)).toEqual(keys);
  expect(new Set(results.flatMap(({ providerPubkey }) => providerPubkey ?? [])).size).toBe(1);
});

test.each([
  ['identity.json', (text) => text.slice(0, 60), 'is not a JSON object'],
  [
    'identity.json',
    (text) => text.replace(/"publicKey": "\w+/, `"publicKey": "${new Signer().key}`),
    'does not belong',
  ],
  ['trust.json', () => '', 'is not valid JSON'],
  ['state/journal', (text) => text.replace('api', 'apx'), 'is damaged at line 3'],
  ['state/journal', (text) => text.replace('"format":2', '"format":3'), 'is in format 3'],
])('a damaged %s (%#) stops the node, is named, and is left as it is', async (name, damage, message) => {
  const home = new Home();
  await home.register('api');
  await home.json(['trust', 'allow', new Signer().key]);
  const { privateKey } = JSON.parse(readFileSync(join(home.path, 'identity.json')));
  const path = join(home.path, name);
  const damaged = damage(readFileSync(path, 'utf8'));
  writeFileSync(path, damaged);
  for (const args of [
    ['serve', ...LOOPBACK],
    ['register', '--name', 'x'],
  ]) {
    const error = await home.fails(args);
    expect(error).toMatchObject({ exit: 2, message: expect.stringMatching(`${path}.*${message}`) });
    expect(JSON.stringify(error)).not.toContain(privateKey.slice(0, 12));
  }
  expect(readFileSync(path, 'utf8')).toBe(damaged);
});

test('a write that the system refuses is an error, and the node goes on answering', async () => {
  const home = new Home();
  home.prefix = ['sh', '-c', 'ulimit -f 32; trap "" XFSZ; exec "$@"', 'sh'];
  await home.serve();
  await home.register('first');
  const large = Array.from({ length: 20 }, (_, index) => ({ name: `large-${index}`, description: 'x'.repeat(4000) }));
  expect(await home.fails(['register', '--file', '-'], { input: JSON.stringify(large) })).toMatchObject({
    exit: 1,
    code: 'storage',
  });
  await home.register('second');
  expect(await home.names()).toEqual(['first', 'second']);
  await home.node.kill();
  expect(await home.names()).toEqual(['first', 'second']);
});

test('a node starts after a power cut that left a page of its last write as zeros', async () => {
  const home = new Home();
  await home.register('kept');
  const large = Array.from({ length: 4 }, (_, index) => ({ name: `torn-${index}`, description: 'x'.repeat(4000) }));
  await home.json(['register', '--file', '-'], { input: JSON.stringify(large) });
  const path = join(home.path, 'state/journal');
  writeFileSync(path, readFileSync(path).fill(0, 8192, 12_288));
  await home.serve();
  expect(await home.names()).toEqual(['kept']);
});
