// Each parser gets FUZZ_INPUTS generated and mutated inputs: a few by default, 100,000 under `npm run test:fuzz`.
import { Agent } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import packet from 'dns-packet';
import { readQuery, writeReply } from '../../src/dns/message.js';
import { resolve } from '../../src/dns/zone.js';
import { endpointOf } from '../../src/util/address.js';
import { readServiceFile } from '../../src/formats/service-file.js';
import { isCredential, succeed } from '../../src/trust/credentials.js';
import { signing } from '../support/credentials.js';
import { Identity } from '../../src/model/keys.js';
import { tryJson } from '../../src/util/schema.js';
import { readService } from '../../src/model/service.js';
import { decodeToken, encodeToken } from '../../src/trust/token.js';
import { decodePass, encodePass } from '../../src/trust/pass.js';
import { Trust } from '../../src/trust/trust.js';
import { World } from '../simulation/world.js';
import { Home, Process, ROOT } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { mutate, mutateBytes } from '../support/hostile.js';
import { startOldPeer } from '../support/old-peer.js';
import { seeded } from '../support/random.js';
import { Signer, canonical } from '../support/signer.js';

const INPUTS = Number(process.env.FUZZ_INPUTS ?? 1500);
const TIME_LIMIT = 60_000 + INPUTS * 10;
const fuzz = (name, run) => test(name, () => run(seeded(Number(process.env.FUZZ_SEED ?? 1))), TIME_LIMIT);

/** Counts acceptances and refusals. A parser may refuse only with a message for the user. */
function tally(parse) {
  const counts = { accepted: 0, refused: 0 };
  for (let count = 0; count < INPUTS; count++) {
    try {
      parse();
      counts.accepted++;
    } catch (error) {
      if (error.code !== 'invalid-input') throw error;
      counts.refused++;
    }
  }
  expect(Math.min(counts.accepted, counts.refused)).toBeGreaterThan(0);
}

// For the parsers that run in this process. A node's own process is asked by `expectUnpolluted`.
afterEach(() => expect({}.polluted).toBeUndefined());

const REPORTS_POLLUTION = {
  NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, 'test/programs/reports-pollution.cjs'))}`,
};
const serve = () => Object.assign(new Home(), { env: REPORTS_POLLUTION }).serve();

async function expectUnpolluted(node) {
  await node.stop();
  expect(node.node.stderr.split('\n').at(-2)).toBe('added to prototypes: []');
}

test('a polluted prototype in another process would be noticed', async () => {
  const polluter = new Process([process.execPath, '-e', '({}).__proto__.polluted = true'], { env: REPORTS_POLLUTION });
  expect((await polluter.done).stderr).toBe('added to prototypes: [polluted]\n');
});

fuzz('sync frames close the link or are handled, and admit nothing unsigned', async (dice) => {
  const world = new World(1, 2);
  const [node, peer] = world.nodes;
  await node.start();
  await node.register({ name: 'own' });
  const signer = new Signer(peer.identity.revealPrivateKey());
  const now = node.registry.clock.now();
  const { key } = signer;
  const signed = new Set();
  const fresh = (record) => (signed.add(canonical(record)), record);
  const hello = { kind: 'hello', run: dice.hex(32), running: true, time: now, credentials: 0 };
  const frames = [
    () => hello,
    () => ({ kind: 'ping', time: now, links: 1, relaxed: true }),
    () => ({ kind: 'watch', neighbours: [node.key], suspects: [key] }),
    () => ({
      kind: 'routes',
      routes: [
        [key, 1],
        [node.key, 2],
      ],
    }),
    () => ({ kind: 'follow', follow: [[node.key, true]] }),
    () => ({ kind: 'digest', salt: 1, sums: [[node.key, [1, 2]]] }),
    () => ({ kind: 'done', done: [key], refine: [key] }),
    () => ({ kind: 'have', have: [[key, [['presence', now]]]] }),
    () => ({ kind: 'vacant' }),
    () => {
      const times = { stamp: dice.below(1e6), lasts: 3500, since: now, latest: now };
      const claim = { kind: 'claim', provider: key, run: hello.run, heard: [[hello.run, 1]], multiaddrs: [], ...times };
      return { kind: 'claim', claim: signer.sign(claim) };
    },
    () => ({ kind: 'ack', refusal: 'untrusted' }),
    () => ({ kind: 'credentials', credentials: [signing(peer.identity).revocation({ publicKey: node.key })] }),
    () => ({
      kind: 'records',
      records: [fresh(signer.descriptor('x', { advertisedAt: now, tags: ['t'], metadata: { k: 'v' } }))],
    }),
    () => ({
      kind: 'records',
      records: [
        fresh(
          signer.sign({
            kind: 'withdrawal',
            provider: key,
            id: dice.hex(32),
            at: now,
            until: now + 9,
            reason: 'drained',
          }),
        ),
      ],
    }),
    () => ({
      kind: 'records',
      records: [
        fresh(
          signer.sign({
            kind: 'presence',
            provider: key,
            version: now + signed.size,
            floor: 0,
            running: true,
            run: hello.run,
            private: false,
            multiaddrs: [],
          }),
        ),
      ],
    }),
  ];
  let [stored, closed, link] = [0, 0];
  node.registry.on('stored', (_, { bytes }) => (signed.has(canonical(JSON.parse(bytes))) ? stored++ : (stored = NaN)));
  for (let count = 0; count < INPUTS; count++) {
    if (!link) {
      link = node.replica.connect({ key, outbound: false, wake() {}, close() {} });
      await node.replica.receive(link, Buffer.from(JSON.stringify(hello)));
    }
    await node.replica.receive(link, mutate(dice, dice.pick(frames)())).catch((error) => {
      if (!/^(sent|acknowledged) /.test(error.message)) throw error;
      node.replica.disconnect(link);
      node.replica.dialFailed(key);
      [link, closed] = [undefined, closed + 1];
    });
    while (link?.outbox.next());
  }
  expect(Math.min(stored, closed)).toBeGreaterThan(0);
});

fuzz('discovery and fleet frames leave a real node running, with nothing unsigned', async (dice) => {
  const [peer, node] = await Promise.all([startOldPeer(), serve()]);
  await node.allow(peer);
  const signed = new Set();
  const advertisement = () => {
    const descriptor = peer.signer.descriptor('x', { tags: ['t'], metadata: { k: 'v' }, ttl: 3_600_000 });
    signed.add(canonical(descriptor));
    return { kind: 'advertisement', descriptor, timestamp: 1 };
  };
  const query = () => ({
    kind: 'query',
    requestId: 'r',
    query: { tags: ['u*'], name: 'y', limit: 1, metadata: { k: 'v' } },
  });
  const framed = (bytes) =>
    Buffer.concat([Buffer.from([bytes.length | 0x80, (bytes.length >> 7) | 0x80, bytes.length >> 14]), bytes]);
  for (let count = 0; count < INPUTS; count += 100) {
    const frames = Array.from({ length: 100 }, () => framed(mutate(dice, dice.pick([advertisement, query])())));
    expect(await peer.ask('exchange', node.address, Buffer.concat(frames).toString('hex'))).not.toContainEqual({
      kind: 'reset',
    });
    await peer.ask('exchange', node.address, mutateBytes(dice, frames[0].subarray(0, 4)).toString('hex'));
    const introduction = { kind: 'introduce', credentials: [], join: { secret: dice.hex(32), name: 'n' } };
    await peer.ask(
      'exchange',
      node.address,
      framed(mutate(dice, introduction)).toString('hex'),
      '/leyline/fleet/1.0.0',
    );
  }
  expect(await peer.ask('exchange', node.address, 'ffffffff0f')).toEqual([{ kind: 'reset' }]);
  const held = await node.json(['discover']);
  expect(held.length).toBeGreaterThan(0);
  expect(held.filter((descriptor) => !signed.has(canonical(descriptor)))).toEqual([]);
  expect(await node.json(['trust', 'members'])).toEqual([]);
  await expectUnpolluted(node);
});

fuzz('HTTP requests get an answer that is never a server error', async (dice) => {
  const node = await serve();
  const agent = new Agent({ keepAlive: true });
  later(() => agent.destroy());
  const service = { name: 'x', tags: ['t'], ttl: '1h', metadata: { k: 'v' }, instance: 'i' };
  const search = () =>
    mutateBytes(dice, Buffer.from('tag=a,b*&name=x&limit=3&meta=k%3Dv&all-tags=1&provider=self'))
      .toString('latin1')
      .replace(/[^!-~]/g, escape);
  const requests = [
    () => [`/v1/${dice.pick(['services', 'prometheus'])}?${search()}`],
    () => ['/v1/services', { method: 'POST', body: mutate(dice, dice.pick([service, [service]])) }],
    () => [`/v1/services/${search()}`, { method: 'DELETE' }],
    () => [
      `/v1/call/${dice.pick(['discover', 'local', 'complete', 'drain', 'remove', '__proto__'])}`,
      {
        method: 'POST',
        body: mutate(dice, dice.pick([{ query: { tags: ['t'] }, min: 1 }, { keys: ['k'] }, { service: 'x' }])),
      },
    ],
  ];
  const statuses = new Set();
  for (let count = 0; count < INPUTS; count++) {
    const [path, options] = dice.pick(requests)();
    const response = await node.http(path, { ...options, agent });
    statuses.add(response.text().includes('"code":"failed"') ? response.text() : response.status);
    if (count % 50 === 0)
      await connect(node.status.socket)
        .end(mutateBytes(dice, Buffer.from('GET /v1/status HTTP/1.1\r\nhost: x\r\n\r\n')))
        .toArray();
  }
  expect([...statuses].filter((status) => status !== 405).sort()).toEqual([200, 400, 404]);
  await expectUnpolluted(node);
});

fuzz('DNS queries get no answer or a well-formed one that fits', async (dice) => {
  const urls = [
    '10.0.0.1:80',
    'http://[::1]/',
    `http://${'a'.repeat(64)}.test/`,
    'x://a..b:1',
    'http://ü.test',
    '://',
    'tcp://h:99999',
  ];
  const source = {
    find: (name) => urls.map((url) => ({ name, tags: ['a'], url })).filter(() => dice.chance(0.5)),
    endpointOf: ({ url }) => endpointOf(url),
    addressesOf: async () => ['10.0.0.2', 'fd00::2'].filter(() => dice.chance(0.5)),
    address: '127.0.0.1',
    knowsAll: true,
  };
  const answerQuery = async (bytes) => {
    const query = readQuery(bytes);
    if (!query) return undefined;
    const prepared = query.question ? await resolve(query.question, source) : { rcode: query.rcode, answers: [] };
    return writeReply(query, prepared, 'udp');
  };
  const names = [
    'web.service.leyline',
    '_web._tcp.service.leyline',
    'a.web.service.leyline',
    '10-0-0-1.addr.leyline',
    `${'é'.repeat(31)}.service.leyline`,
  ];
  const rcodes = new Set();
  for (let count = 0; count < INPUTS; count++) {
    const query = packet.encode({
      id: 1,
      questions: [{ name: dice.pick(names), type: dice.pick(['A', 'AAAA', 'SRV', 'ANY']) }],
      additionals: dice.chance(0.5) ? [{ type: 'OPT', name: '.' }] : [],
    });
    const answer = await answerQuery(dice.chance(0.1) ? query : mutateBytes(dice, query));
    if (answer) rcodes.add(answer.length <= 8192 ? packet.decode(answer).rcode : 'too long');
  }
  expect([...rcodes].sort()).toEqual(['FORMERR', 'NOERROR', 'NOTIMP', 'NXDOMAIN', 'REFUSED']);
});

fuzz('tokens are read or refused', (dice) => {
  const token = { issuer: new Signer().key, secret: dice.hex(32), addresses: ['/ip4/127.0.0.1/tcp/1'] };
  const variants = [
    () => `leyline1.${mutate(dice, token).toString('base64url')}`,
    () => mutateBytes(dice, Buffer.from(encodeToken(token))).toString(),
  ];
  tally(() => expect(decodeToken(dice.pick(variants)()).issuer).toMatch(/^[0-9a-f]{64}$/));
});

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

fuzz('a pass is read or refused', (dice) => {
  const [issuer, holder] = [0, 1].map(() => new Identity(dice.hex(64)));
  const pass = {
    key: holder.revealPrivateKey(),
    issuer: issuer.publicKey,
    credentials: [signing(issuer).reader(holder)],
    peers: [{ key: issuer.publicKey, addresses: ['/ip4/127.0.0.1/tcp/1'] }],
  };
  expect(decodePass(encodePass(pass))).toEqual(pass);
  const outcomes = new Set();
  for (let count = 0; count < INPUTS; count++) {
    try {
      outcomes.add(decodePass(`leyline-pass1.${mutate(dice, pass).toString('base64url')}`).key.length);
    } catch (error) {
      outcomes.add(error.code);
    }
  }
  expect(outcomes).toEqual(new Set([64, 'invalid-input']));
});

fuzz('service files are read or refused', (dice) => {
  const documents = [
    [{ name: 'a', tags: ['t'], ttl: '5m', metadata: { k: 1.5 }, url: 'u:1', check: { tcp: 'h:1', interval: '1s' } }],
    {
      name: 'checked',
      check: [
        { http: 'https://h/', method: 'HEAD', headers: { k: 'v' }, redirects: 'follow', ca: '/ca', fails: 2 },
        { grpc: 'h:1/s', tls: true, passes: 2 },
        { cmd: ['true', 'x'] },
      ],
    },
    { name: 'card', version: '1', supportedInterfaces: [{ url: 'u:1' }], skills: [{ id: 's', tags: ['t'] }] },
    { name: 'mcp', remotes: [{ type: 'sse', url: 'u:1' }] },
    {
      services: [
        {
          name: 'consul',
          id: 'c',
          address: 'h',
          port: 1,
          meta: { k: 'v' },
          checks: [{ http: 'http://h:1/', method: 'GET' }],
        },
      ],
    },
    [new Signer().descriptor('copy')],
  ];
  const yaml = Buffer.from(
    '# ours\n- &a\n  name: a\n  tags: [t, "u"]\n  metadata: {v: 1.10}\n- <<: *a\n  name: b\n---\nname: c\n',
  );
  tally(() => {
    const bytes = dice.chance(0.2) ? mutateBytes(dice, yaml) : mutate(dice, dice.pick(documents));
    const { services } = readServiceFile(bytes, {
      source: 'file',
      fetchedFrom: dice.pick([undefined, 'http://h/card']),
      extra: dice.pick([{}, { tags: ['x'], url: 'u:1' }, { port: 1 }]),
    });
    for (const service of JSON.parse(JSON.stringify(services))) readService(service, 'file');
  });
});
