import { Readable } from 'node:stream';
import * as fc from 'fast-check';
import { piecesOf } from '../../src/http/answers.js';
import { parseArrayAside } from '../../src/http/json-thread.js';
import { readJson } from '../../src/http/requests.js';

const services = Array.from({ length: 1000 }, (_, index) => ({ name: `é"],${index}`, description: 'x'.repeat(2200) }));
const text = JSON.stringify(services, undefined, '\t');
const read = (body) => readJson(Object.assign(Readable.from([Buffer.from(body)]), { headers: {} }));

test('a large array that is cut up on another thread keeps every item, in order', async () => {
  expect(JSON.stringify(await parseArrayAside(Buffer.from(`\ufeff${text}`)))).toBe(JSON.stringify(services));
});

test('a large body that is no valid array is read, or refused, as a small one is', async () => {
  expect((await read(`{"services":${text}}`)).services).toHaveLength(1000);
  await expect(read(`${text}x`)).rejects.toThrow('the request body is not valid JSON at line 4002');
});

test('a result that is encoded in slices is the JSON that it would be in one piece', async () => {
  const field = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.constant(undefined), fc.constant(Array(600).fill('é')));
  await fc.assert(
    fc.asyncProperty(fc.dictionary(fc.string(), field), async (result) => {
      expect(String(Buffer.concat(await piecesOf(result)))).toBe(JSON.stringify(result));
    }),
    { seed: 1, numRuns: 50 },
  );
});
