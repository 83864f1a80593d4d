import { adoptNextIdentity, discardNextIdentity, readIdentity, stageIdentity } from '../../home/identity-file.js';
import type { HomePaths } from '../../home/paths.js';
import type { Store, StoreChange } from '../../home/store.js';
import { declare, draftOf, isCertificate, succeed, type Credential, type Statement } from '../../trust/credentials.js';
import { LeylineError } from '../../util/errors.js';
import { Identity } from '../../model/keys.js';
import { LIMITS } from '../../model/limits.js';
import { mapInSlices } from '../../util/slices.js';
import { storing } from './authority.js';
import type { Trust } from '../../trust/trust.js';

interface Rotating {
  paths?: HomePaths;
  identity: Identity;
  identityIsStored: boolean;
  store: Store;
  trust: Trust;
}

function assertRotatable({ paths, identityIsStored, trust }: Rotating): HomePaths {
  if (!paths || !identityIsStored)
    throw new LeylineError(
      'not-found',
      'this node has no identity file to rotate',
      'Only a key in the home can be rotated. To make one: leyline keys gen',
    );
  // With one successor it may, since a second is how its owner suspends a thief who rotated first.
  if (trust.lineage.successors(trust.self).length > 1 || trust.lineage.family(trust.self).length >= LIMITS.rotations) {
    throw new LeylineError(
      'conflict',
      `this key already has two successors, or is the last of a line of ${LIMITS.rotations}`,
      'Start a new line with: leyline keys gen --force',
    );
  }
  return paths;
}

/** A revoked member gets no new certificate, which it could show to a node that has yet to get the new revocation. */
function worthSigningAgain(trust: Trust): Statement[] {
  const isOfRevoked = (statement: Statement): boolean =>
    isCertificate(statement) &&
    trust.fleets.some((fleet) => fleet.counts(statement) && fleet.seatOf(statement.member).isRevoked);
  const statements = trust.current.filter((each) => each.kind !== 'succession');
  return statements.filter((each) => each.issuer === trust.self && !isOfRevoked(each));
}

/**
 * Moves a stopped node's home to a new key. The journal's commit is the one step that counts: before it the staged
 * key is discarded, and after it `identityOfHome` finishes the job.
 */
export async function rotate(home: Rotating): Promise<Identity> {
  const paths = assertRotatable(home);
  const { identity, store, trust } = home;
  const next = Identity.generate();
  const succession = succeed(identity, next);

  // Others stop accepting what the old key signed, so the new one signs it again. Open tokens pin the old key.
  const signedAgain = await mapInSlices(worthSigningAgain(trust), (statement) => {
    const draft = draftOf(statement);
    return declare(
      next,
      draft.kind === 'departure' ? { ...draft, member: next.publicKey } : draft,
      statement.promotion,
    );
  });
  const credentials: Credential[] = [succession, ...signedAgain];
  const cancelled = [...store.table('invites').keys()].map((hash): StoreChange => ['invites', hash]);
  await stageIdentity(paths, next);
  await store.commit([...credentials.map(storing), ...cancelled]);
  await adoptNextIdentity(paths);
  return next;
}

/** The home's identity, allowing for a rotation that a crash cut short. With the lock, it also tidies up after one. */
export async function identityOfHome(
  paths: HomePaths,
  store: Store,
  holdsLock: boolean,
): Promise<Identity | undefined> {
  const next = await readIdentity(paths.nextIdentity);
  const present = await readIdentity(paths.identity);
  if (!next) return present;
  const committed = store.table('credentials').has(`succession/${present?.publicKey}/${next.publicKey}`);
  if (holdsLock) await (committed ? adoptNextIdentity(paths) : discardNextIdentity(paths));
  return committed ? next : present;
}
