import { jest } from '@jest/globals';
import { later } from '../support/dispose.js';
import { stripVTControlCharacters } from 'node:util';
import stringWidth from 'string-width';
import { plainTable } from '../../src/cli/output/table.js';
import { terminalTable, widthOf } from '../../src/cli/output/terminal-table.js';
import { createLog } from '../../src/util/log.js';
import { pair } from '../support/cli.js';

const HOSTILE = 'a\nb\r\x1b[2J\x9b1m\u202ec\u2028\x07';
// eslint-disable-next-line no-control-regex
const UNSAFE = /[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e]/;

test("a provider's text cannot add a row or move the cursor, in any output", async () => {
  const { provider, consumer } = await pair();
  const service = {
    name: HOSTILE,
    tags: [HOSTILE, 'plain'],
    description: HOSTILE,
    url: 'h:1',
    metadata: { [HOSTILE]: HOSTILE },
  };
  const [descriptor] = await provider.json(['register', '--file', '-'], { input: JSON.stringify(service) });
  const outputs = [
    [['discover'], 2],
    [['discover', '--json'], 1],
    [['discover', '--format', 'ndjson'], 1],
    [['discover', '--format', 'prometheus'], 1],
    [['__complete', 'tag'], 1],
    [['__complete', 'name'], 0],
  ];
  for (const [args, lines] of outputs) {
    const { stdout } = await consumer.run(args);
    expect([args, UNSAFE.test(stdout), stdout.split('\n').length - 1]).toEqual([args, false, lines]);
  }
  expect(await consumer.json(['discover'])).toEqual([descriptor]);
  await consumer.json(['trust', 'block', provider.key]);
  expect((await consumer.run(['discover', '--explain'])).stdout).toMatch(
    /^Hidden:\n {2}blocked: a\\nb\\r\\u001b[ -~…]*\n.*\n$/,
  );
});

test('wide characters keep tables aligned, and a terminal table fits its width', () => {
  const table = {
    columns: [{ title: 'NAME', fit: 'cut' }, { title: 'END' }],
    rows: ['plain', 'x'.repeat(60), '翻訳サービス', '🚀 go', 'e\u0301e', '長'.repeat(40)].map((name) => [name, 'end']),
  };
  const widths = (text) => [
    ...new Set(
      text
        .trimEnd()
        .split('\n')
        .map((line) => stringWidth(line)),
    ),
  ];
  expect(widths(plainTable(table, widthOf))).toEqual([85]);
  expect(widths(terminalTable(table, 40))).toEqual([40]);
});

test('on a terminal, a cell that is too long is cut or wrapped, as its column says', () => {
  const columns = [
    { title: 'A', fit: 'cut' },
    { title: 'B', fit: 'wrap' },
  ];
  const rows = [
    ['a-name-that-is-long', 'short'],
    ['a-name-that-is-long', 'several words that wrap'],
  ];
  expect(stripVTControlCharacters(terminalTable({ columns, rows }, 26)).split('\n')).toEqual([
    'A             B',
    'a-name-that…  short',
    'a-name-that…  several',
    '              words that',
    '              wrap',
    '',
  ]);
});

test.each([true, false])('a log (JSON: %s) keeps each event to a line, and limits their rate', (json) => {
  const lines = [];
  let now = 0;
  const clock = jest.spyOn(performance, 'now').mockImplementation(() => now);
  later(() => clock.mockRestore());
  const log = createLog((line) => lines.push(line), json);
  for (let count = 0; count < 1000; count++) log('warn', 'event', { text: HOSTILE });
  now = 60_000;
  log('warn', 'event');
  expect(lines).toHaveLength(21);
  expect(lines.filter((line) => UNSAFE.test(line) || line.indexOf('\n') < line.length - 1)).toEqual([]);
  expect(lines.at(-1)).toMatch(/suppressed"?[=:]980/);
});
