// Mutated records, both as forgeries and rightly signed by a key that is trusted.
import { Agent } from 'node:http';
import { Identity } from '../../src/model/keys.js';
import { NODE_NOTE_ID } from '../../src/model/node-note.js';
import { DEFAULT_SETTINGS } from '../../src/model/settings.js';
import { withheldNoteId } from '../../src/model/withheld-note.js';
import { membersOf } from '../../src/node/fleet/members.js';
import { RunningNode } from '../../src/node/running-node.js';
import { isCredential, succeed } from '../../src/trust/credentials.js';
import { Trust } from '../../src/trust/trust.js';
import { silent } from '../../src/util/log.js';
import { isObject, tryJson } from '../../src/util/schema.js';
import { wired } from '../simulation/topologies.js';
import { signing } from '../support/credentials.js';
import { later } from '../support/dispose.js';
import { askDns } from '../support/dns.js';
import { INPUTS, expectUnpolluted, fuzz, serve } from '../support/fuzz.js';
import { mutate, mutateBytes } from '../support/hostile.js';
import { Signer, canonical } from '../support/signer.js';
import { TERM, admin, byAdmin, fleetWith, issuer, member, other } from '../support/small-fleet.js';
import { eventually } from '../support/wait.js';

/** A mutation that is still an object, and shallow enough to sign. */
function mutatedObject(dice, value) {
  for (;;) {
    const text = mutate(dice, value).toString();
    const mutated = text.length < 8000 && tryJson(text);
    if (isObject(mutated)) return mutated;
  }
}

fuzz('credentials are learned only as they were signed', (dice) => {
  const [issuer, member, next] = [0, 1, 2].map(() => new Identity(dice.hex(64)));
  const originals = [
    signing(issuer).certificate(member, { expiresAt: 2, tags: ['t'] }),
    signing(issuer).revocation(member),
    signing(issuer).reader(member, { pass: true }),
    signing(issuer).promotion(member, { id: dice.hex(32) }),
    signing(issuer).roles(member, { roles: ['r'] }),
    signing(issuer).reservation('n*', ['role:r']),
    succeed(issuer, next),
  ];
  const learned = new Set();
  for (let count = 0; count < INPUTS; count++) {
    const trust = new Trust(member.publicKey, () => 0);
    trust.setEntries([{ publicKey: issuer.publicKey, action: 'allow', issuer: true }]);
    const credential = originals[count] ?? tryJson(mutate(dice, dice.pick(originals)).toString());
    if (isCredential(credential)) trust.learn([credential]);
    for (const each of trust.ledger.all) learned.add(canonical(each));
  }
  expect(learned).toEqual(new Set(originals.map(canonical)));
});

fuzz('whatever an admin signs, it makes no admin and leaves the issuer in', (dice) => {
  const signer = new Signer(admin.revealPrivateKey());
  const drafts = [member, issuer].flatMap((subject) => [
    byAdmin.certificate(subject, { expiresAt: 2, tags: ['t'] }),
    byAdmin.reader(subject, { pass: true }),
    byAdmin.revocation(subject),
    byAdmin.cutoff(subject),
    byAdmin.roles(subject, { roles: ['r'] }),
    byAdmin.promotion(subject, { id: TERM }),
    byAdmin.departure(subject),
    byAdmin.reservation('n*', ['role:r', other.publicKey]),
  ]);
  const states = new Set();
  for (let count = 0; count < INPUTS; count += 20) {
    const trust = fleetWith([]);
    const signed = Array.from({ length: 20 }, () => signer.sign(mutatedObject(dice, dice.pick(drafts))));
    for (const each of signed.filter(isCredential)) trust.learn([each]);
    const members = membersOf(trust, trust.fleets[1]);
    for (const { state } of members) states.add(state);
    const leaders = members.filter(({ kind }) => ['issuer', 'admin'].includes(kind));
    expect(leaders).toMatchObject([issuer, admin].map(({ publicKey }) => ({ publicKey, state: 'active' })));
  }
  expect([...states]).toEqual(expect.arrayContaining(['active', 'revoked']));
});

fuzz('whatever a twin claims, the node serves again once the claims have ended', async (dice) => {
  const world = await wired(2, [[1, 0]]);
  const [node, relay] = world.nodes;
  await node.register({ name: 'own', ttl: 86_400_000 });
  const signer = new Signer(node.identity.revealPrivateKey());
  const { publisher } = node.replica;
  const run = 'f'.repeat(32);
  let stamp = 0;
  const claim = (change) => {
    const heard = [[publisher.incarnation, Math.floor(node.replica.uptime)]];
    const fields = { since: 1, latest: 1, retracted: 1, lasts: 3500, heard, multiaddrs: [] };
    const signed = signer.sign({ ...change(fields), kind: 'claim', provider: node.key, run, stamp: ++stamp });
    const frame = Buffer.from(JSON.stringify({ kind: 'claim', claim: signed }));
    return node.replica.receive(node.linkTo(relay), frame).catch(({ message }) => expect(message).toMatch(/malformed/));
  };
  await claim((fields) => fields);
  expect(publisher.isStandingBy).toBe(true);
  for (let count = 0; count < INPUTS; count++) {
    await claim((fields) => mutatedObject(dice, fields));
    await world.run(20);
  }
  await claim((fields) => ({ ...fields, lasts: 0 }));
  expect(await world.runUntil(() => !publisher.isStandingBy && relay.view().length === 1, 10_000)).toBeDefined();
});

fuzz('whatever a trusted provider signs, every way of reading it answers', async (dice) => {
  globalThis.LEYLINE_VERSION = 'fuzz';
  const node = await serve('--dns', '0');
  const identity = Identity.generate();
  await node.allow({ key: identity.publicKey });
  const listen = ['/ip4/127.0.0.1/tcp/0'];
  const settings = { ...DEFAULT_SETTINGS, listen, peers: [node.address], mdns: false };
  const provider = await RunningNode.start({ identity, settings, log: silent });
  const agent = new Agent({ keepAlive: true });
  later(() => provider.stop().finally(() => agent.destroy()));

  const { publisher } = provider.home;
  const ttl = 3_600_000;
  const odd = (text) => (dice.chance(0.5) ? text : mutateBytes(dice, Buffer.from(text)).toString('latin1'));
  const content = () => ({
    name: odd('web'),
    tags: [odd('a:b')],
    description: odd('some words'),
    metadata: { url: odd(dice.pick(['http://10.0.0.1:80/', 'tcp://[fd00::1]:1'])), [odd('skill.k')]: odd('v') },
  });
  const offers = [
    (id) => publisher.offer(id, { ...content(), ttl }),
    (id) => {
      // Under another ID than any that is advertised, or the note would not count.
      const facts = {
        ...content(),
        id: [...id].reverse().join(''),
        instance: 'i',
        reason: 'failing-check',
        since: 1,
        detail: 'd',
      };
      publisher.offer(withheldNoteId(facts.id), { topic: 'withheld', ttl, body: mutatedObject(dice, facts) });
    },
    () =>
      publisher.offer(NODE_NOTE_ID, {
        topic: 'node',
        ttl,
        body: mutatedObject(dice, { software: '1', since: 1, backBy: 2 }),
      }),
  ];
  const gets = [
    'services?text=words',
    'prometheus?failing=true',
    'catalog/services',
    'health/state/any',
    'catalog/node/' + identity.publicKey,
  ];
  const calls = { discover: { query: {}, explain: true }, events: { query: { limit: 100 } }, members: {} };
  const ids = Array.from({ length: 200 }, () => dice.hex(32));
  await eventually(async () => expect((await node.http('/v1/status')).json().peers).toBe(1));

  for (let count = 0; count < INPUTS; count += 250) {
    for (let each = 0; each < 250; each++) dice.pick(offers)(dice.pick(ids));
    expect(await provider.acknowledgements(30_000)).toMatchObject({ acknowledged: 1 });
    for (const path of gets) expect((await node.http(`/v1/${path}`, { agent })).json()).not.toHaveProperty('error');
    for (const [name, body] of Object.entries(calls))
      expect((await node.http(`/v1/call/${name}`, { method: 'POST', body, agent })).status).toBe(200);
  }
  const checks = (await node.http('/v1/health/state/any')).json();
  expect(new Set(checks.map(({ Status }) => Status))).toEqual(new Set(['passing', 'critical']));
  expect((await askDns(node, 'web.service.leyline', 'A', 8192)).data).toContain('10.0.0.1');
  await expectUnpolluted(node);
});
