/** What the `keys` commands do to a home, short of rotating. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createIdentity } from '../home/identity-file.js';
import { tryLock } from '../home/lock.js';
import { Store } from '../home/store.js';
import { LeylineError } from '../util/errors.js';
import { Identity, publicIdentity } from '../model/keys.js';
import { silent } from '../util/log.js';
import type { PublicIdentity } from '../model/types.js';
import { identityOfHome } from '../node/fleet/rotation.js';
import { inTurn } from './turns.js';
import type { Target } from './target.js';
import { statusIn } from './socket.js';

export function identityFromEnvironment({ LEYLINE_KEY }: NodeJS.ProcessEnv): Identity | undefined {
  return LEYLINE_KEY ? Identity.parse(LEYLINE_KEY, 'LEYLINE_KEY') : undefined;
}

export async function showIdentity({ paths, env }: Target): Promise<PublicIdentity> {
  const store = new Store(silent);
  if (existsSync(paths.nextIdentity)) await store.load(paths.journal, false);
  const identity = identityFromEnvironment(env) ?? (await identityOfHome(paths, store, false));
  if (!identity)
    throw new LeylineError('not-found', `there is no identity in ${paths.home}`, 'Make one with: leyline keys gen');
  return publicIdentity(identity.publicKey);
}

export function generateIdentity({ paths }: Target, force: boolean): Promise<PublicIdentity & { backup?: string }> {
  return inTurn(paths, async () => {
    const unlock = await tryLock(paths);
    try {
      const exists = existsSync(paths.identity);
      if (exists && !force)
        throw new LeylineError(
          'conflict',
          `${paths.identity} already exists`,
          'To keep the trust of others: leyline keys rotate. To start afresh: leyline keys gen --force',
        );
      if (!unlock && (await statusIn(paths)))
        throw new LeylineError('conflict', 'a node is running in this home', 'Stop it first: leyline stop');
      if (!unlock) return undefined;
      const backup = exists
        ? join(paths.home, `identity.${new Date().toISOString().replace(/[-:.]/g, '')}.bak`)
        : undefined;
      return { ...publicIdentity((await createIdentity(paths, backup)).publicKey), backup };
    } finally {
      unlock?.();
    }
  });
}
