// Generators of bad input, shared by the quick tests and the long fuzzing run.

const ODD_VALUES = [
  null,
  true,
  0,
  -1,
  1.5,
  1e308,
  2 ** 53,
  '',
  ' ',
  '\0',
  '\ud800',
  '\u202e',
  '__proto__',
  'x'.repeat(5000),
  [],
  [[]],
  {},
  { length: 1e9 },
];
const ODD_TEXTS = [
  '{"__proto__":{"polluted":true}}',
  '{"constructor":{"prototype":{"polluted":true}}}',
  `${'['.repeat(6000)}${']'.repeat(6000)}`,
  `${'{"a":'.repeat(6000)}1${'}'.repeat(6000)}`,
  '1e999',
];
const ODD_KEYS = ['__proto__', 'constructor', 'toString', 'toJSON', 'kind', 'signature', 'providerPubkey', '', '0'];

/** The value as JSON, with one part replaced, removed, repeated or added. */
function mutateJson(dice, value) {
  const odd = () => (dice.chance(0.1) ? dice.pick(ODD_TEXTS) : JSON.stringify(dice.pick(ODD_VALUES)));
  if (typeof value !== 'object' || value === null || dice.chance(0.05)) {
    if (typeof value === 'number' && dice.chance(0.5)) return String(value + dice.pick([-1, 1, 1e6]));
    if (typeof value === 'string' && dice.chance(0.5))
      return JSON.stringify(mutateBytes(dice, Buffer.from(value)).toString('latin1'));
    return odd();
  }
  const entries = Object.entries(value).filter(([, each]) => each !== undefined);
  const parts = entries.map(([key, each]) => [key, JSON.stringify(each)]);
  const index = dice.below(parts.length);
  const action = parts.length > 0 ? dice.random() : 1;
  if (action < 0.7) parts[index][1] = mutateJson(dice, entries[index][1]);
  else if (action < 0.8) parts.splice(index, 1);
  else if (action < 0.85) parts.push(parts[index]);
  else parts.push([dice.pick(ODD_KEYS), odd()]);
  return Array.isArray(value)
    ? `[${parts.map(([, text]) => text)}]`
    : `{${parts.map(([key, text]) => `${JSON.stringify(key)}:${text}`)}}`;
}

export function mutateBytes(dice, original) {
  const bytes = Buffer.from(original);
  const at = dice.below(bytes.length + 1);
  const noise = (length) => Buffer.from(Array.from({ length }, () => dice.below(256)));
  return dice.pick([
    () => bytes.subarray(0, at),
    () => Buffer.concat([bytes.subarray(0, at), noise(1), bytes.subarray(at + 1)]),
    () => Buffer.concat([bytes.subarray(0, at), noise(1), bytes.subarray(at + 1)]),
    () => Buffer.concat([bytes.subarray(0, at), Buffer.from([0xff, 0xff, 0xff, 0xff, 0x7f]), bytes.subarray(at)]),
    () => Buffer.concat([bytes.subarray(0, at), bytes.subarray(dice.below(bytes.length))]),
    () => noise(dice.below(64)),
  ])();
}

export function mutate(dice, value) {
  return dice.chance(0.75)
    ? Buffer.from(mutateJson(dice, value))
    : mutateBytes(dice, Buffer.from(JSON.stringify(value)));
}
