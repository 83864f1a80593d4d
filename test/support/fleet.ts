import { Home, serve } from './cli.js';
import { eventually } from './wait.js';

/** An issuer and its members, each offering a service of its own name. */
export async function fleet(...names) {
  const [issuer, ...members] = await Promise.all(['issuer', ...names].map(() => serve()));
  await issuer.register('issuer');
  for (const [index, member] of members.entries()) {
    await member.register(names[index]);
    await member.json(['join', '-', '--name', names[index]], { input: `${(await issuer.run(['invite'])).stdout}\r\n` });
  }
  return [issuer, ...members];
}

export const sees = (node, expected) => eventually(async () => expect(await node.names()).toEqual(expected));

/** A job with a pass. Its home does not exist. */
export const withPass = (pass) => Object.assign(new Home(), { env: { LEYLINE_PASS: pass } });

export const roster = async (node) =>
  (await node.json(['trust', 'members'])).map(({ kind, state }) => `${kind} ${state}`);
