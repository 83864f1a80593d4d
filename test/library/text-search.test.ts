import { names, startNode } from '../support/library.js';

const SERVICES = [
  { name: 'babel', description: 'Translates documents between forty languages' },
  { name: 'translator', description: 'Turns speech into another language' },
  { name: 'concierge', metadata: { 'skill.book': 'Booking: books flights and hôtels', note: 'translates' } },
  { name: 'critic', tags: ['skill:code-review', 'lang:go'], description: 'Finds the faults in a pull request' },
  { name: 'linter', description: 'Checks the style of code, as Google likes it' },
  { name: 'tianqi', description: '查询天气预报' },
];

test('a search by text finds any form of its words, best match first', async () => {
  const node = await startNode();
  for (const service of SERVICES) await node.registerService(service);
  const found = (text, more) => names(node, { text, ...more });

  expect(await found('translation')).toEqual(['translator', 'babel']);
  expect(await found('translate a document')).toEqual(['babel', 'translator']);
  expect(await found('who can review the code?')).toEqual(['critic', 'linter']);
  expect(await found('review code', { limit: 1 })).toEqual(['critic']);
  expect(await found('code', { notTags: ['lang:*'] })).toEqual(['linter']);
  expect([await found('HOTEL'), await found('go'), await found('天气')]).toEqual([
    ['concierge'],
    ['critic'],
    ['tianqi'],
  ]);
  expect(await found('constructor __proto__')).toEqual([]);
  await expect(found('?!')).rejects.toThrow('must hold a word');
});
