// Generated and mutated inputs to what people hand to a command.
import { readServiceFile } from '../../src/formats/service-file.js';
import { Identity } from '../../src/model/keys.js';
import { readService } from '../../src/model/service.js';
import { decodePass, encodePass } from '../../src/trust/pass.js';
import { decodeToken, encodeToken } from '../../src/trust/token.js';
import { signing } from '../support/credentials.js';
import { INPUTS, fuzz, tally } from '../support/fuzz.js';
import { mutate, mutateBytes } from '../support/hostile.js';
import { Signer } from '../support/signer.js';

fuzz('tokens are read or refused', (dice) => {
  const token = { issuer: new Signer().key, secret: dice.hex(32), addresses: ['/ip4/127.0.0.1/tcp/1'] };
  const variants = [
    () => `leyline1.${mutate(dice, token).toString('base64url')}`,
    () => mutateBytes(dice, Buffer.from(encodeToken(token))).toString(),
  ];
  tally(() => expect(decodeToken(dice.pick(variants)()).issuer).toMatch(/^[0-9a-f]{64}$/));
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
    { name: 'exposed', port: 1, scheme: 'https', expose: { tcp: 'h:1', proxyProtocol: true }, allow: ['role:r'] },
    { server: { name: 'wrapped', version: '1', remotes: [{ type: 'sse', url: 'http://{region}/' }] }, _meta: {} },
    {
      service: { name: 'c', port: 1 },
      checks: [{ grpc: ':1/s', timeout: '0s', header: { k: ['v'] }, service_id: 'c' }],
    },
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
