/** A `WHO` names keys: one key and its successors, `role:ROLE`, or `fleet` for every trusted key. */
import { invalid } from '../util/errors.js';
import { quote } from '../util/text.js';
import { ROLE } from './credentials.js';
import type { Lineage } from './lineage.js';

const EVERYONE = 'fleet';
const ROLE_PREFIX = 'role:';

/** The part of `Trust` that is needed here. */
interface Judge {
  readonly lineage: Lineage;
  resolve(text: string, source: string): string;
  trusts(key: string): boolean;
  rolesOf(key: string): string[];
}

/** A role as it is stored. Letter case does not matter. */
export function readRole(text: string, source: string): string {
  const role = text.trim().toLowerCase();
  if (ROLE.test(role)) return role;
  throw invalid(`${source}: ${quote(text)} is not a role, which is up to 48 letters, digits, dots and dashes`);
}

/**
 * The form in which a typed `WHO` is stored. A label or a member's name becomes its key, since a name can pass to another.
 * @param source names where it was typed, for the error.
 */
export function resolveWho(trust: Judge, text: string, source: string): string {
  const typed = text.trim();
  if (typed.toLowerCase() === EVERYONE) return EVERYONE;
  if (typed.toLowerCase().startsWith(ROLE_PREFIX))
    return ROLE_PREFIX + readRole(typed.slice(ROLE_PREFIX.length), source);
  return trust.resolve(typed, source);
}

/** Whether a list of stored `WHO`s names a key that has these roles. */
export function names(who: readonly string[], key: string, roles: string[], lineage: Lineage): boolean {
  return who.some((each) => {
    if (each.startsWith(ROLE_PREFIX)) return roles.includes(each.slice(ROLE_PREFIX.length));
    return each === EVERYONE || lineage.current(each) === key;
  });
}

/** Whether a key is trusted, and a list of stored `WHO`s names it. Ask again when trust changes. */
export function admits(trust: Judge, who: readonly string[], key: string): boolean {
  return trust.trusts(key) && names(who, key, trust.rolesOf(key), trust.lineage);
}
