import * as fc from 'fast-check';
import { readServiceFile } from '../../src/formats/service-file.js';
import { parseAddress } from '../../src/model/multiaddr.js';
import { parseDuration } from '../../src/util/duration.js';
import { tagTest } from '../../src/model/tags.js';
import { readService } from '../../src/model/service.js';

const read = (text) =>
  readServiceFile(Buffer.from(text), { source: 'file', extra: {} }).services.map((each) => readService(each, 'file'));

test('durations add up their units, and anything else is refused', () => {
  fc.assert(
    fc.property(
      fc.nat(99),
      fc.nat(99),
      fc.nat(999),
      (h, m, ms) => parseDuration(`${h}h${m}m${ms}ms`) === h * 3_600_000 + m * 60_000 + ms,
    ),
    { seed: 1 },
  );
  expect(['250', '1.5s', '7D', ' 30s '].map(parseDuration)).toEqual([250, 1500, 604_800_000, 30_000]);
  expect(
    ['', '-1s', '1.5', '5x', 's', '1e3', '9'.repeat(400)].filter((text) => parseDuration(text) !== undefined),
  ).toEqual([]);
});

test('addresses in each form become multiaddrs', () => {
  expect(['10.0.0.5:9876', '[::1]:1', 'Hub.Test:80', '/dns4/hub.test/tcp/80'].map(parseAddress)).toEqual([
    '/ip4/10.0.0.5/tcp/9876',
    '/ip6/::1/tcp/1',
    '/dns/hub.test/tcp/80',
    '/dns4/hub.test/tcp/80',
  ]);
  expect(
    ['host', '1.2.3:4', 'h:70000', '::1:80', '/ip4/1.2.3.4/udp/1', '/ip4/1.2.3.4/tcp/1/p2p/nope', '/unix/x'].filter(
      parseAddress,
    ),
  ).toEqual([]);
});

test('a tag pattern matches as the regular expression for it would', () => {
  const text = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
  fc.assert(
    fc.property(
      text('ab*'),
      text('ab'),
      (pattern, tag) => tagTest(pattern)(tag) === new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(tag),
    ),
    { seed: 1, numRuns: 2000 },
  );
});

test('a service file reads the same however it was saved, and numbers keep their spelling', () => {
  const json =
    '{"name": "café", "tags": ["a"], "ttl": 60000, "metadata": {"version": 1.10, "big": 12345678901234567890, "on": true, "text": "x: 1.0"}}';
  const yaml =
    '# ours\nname: café  # the name\n\ntags:\n  - a\ndescription:\nttl: 1m\nmetadata:\n  version: 1.10\n  big: 12345678901234567890\n  on: true\n  text: "x: 1.0"\n';
  const expected = [
    {
      name: 'café',
      tags: ['a'],
      description: '',
      ttl: 60_000,
      metadata: { big: '12345678901234567890', on: 'true', text: 'x: 1.0', version: '1.10' },
    },
  ];
  for (const text of [
    json,
    `[${json}]`,
    `{"services": [${json}]}`,
    json.replace('"name"', '"Name"'),
    yaml,
    `---\n${yaml}---\n`,
  ]) {
    for (const saved of [text, `\uFEFF${text}`, `\n\n${text}\n\n`.replaceAll('\n', '\r\n')])
      expect(read(saved)).toEqual(expected);
  }
  expect(read('name: x\nmetadata: {zip: 01234, day: 2024-01-02, no: No}')[0].metadata).toEqual({
    zip: '01234',
    day: '2024-01-02',
    no: 'No',
  });
  expect(read(`${json}\r\n\r\n{"name": "b"}\r\n`)).toHaveLength(2);
});

test.each([
  [Buffer.from('name: café', 'latin1'), 'not UTF-8'],
  ['{"name": "a"}\n{"name": b}', 'line 2'],
  ['name: a\ntags: &loop [*loop]', 'nested more than'],
  [
    `a0: &a0 x\n${Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`).join('\n')}`,
    'aliases',
  ],
  ['name: a\nname: b', 'line 2: duplicated mapping key'],
  ['{"service": {"name": "a", "adress": "h"}}', 'did you mean "address"'],
  [
    JSON.stringify({
      name: 'a',
      metadata: Object.fromEntries(Array.from({ length: 17 }, (_, key) => [key, 'x'.repeat(4096)])),
    }),
    '64 KiB',
  ],
  [JSON.stringify({ name: 'a', tags: Array.from({ length: 129 }, String) }), 'the limit is 128'],
])('bad file %# is refused with its cause', (text, message) => {
  expect(() => read(text)).toThrow(message);
});
