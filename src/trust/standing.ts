import { anyTagTest } from '../model/tags.js';
import { quote } from '../util/text.js';

export const DISTRUSTS = [
  'untrusted',
  'blocked',
  'trust-expired',
  'revoked',
  'left',
  'rotated',
  'key-conflict',
] as const;
export type Distrust = (typeof DISTRUSTS)[number];

/** Why a trusted key may not offer some service. */
export type Restriction = 'out-of-scope' | 'reserved' | 'read-only';

export interface Offering {
  name: string;
  tags: readonly string[];
}

export interface Trusted {
  trusted: true;
  isReadOnly: boolean;
  /** Absent where the key may offer anything. */
  whyNot?: (service: Offering) => Restriction | undefined;
  /** Differs whenever `whyNot` might answer differently. */
  terms: string;
}

/** What a node's trust comes to for one key. */
export type Standing = Trusted | { trusted: false; reason: Distrust };

/** One ground for trusting a key: tag scopes that must all hold, until a time. */
export interface Grant {
  scopes: string[][];
  until: number;
  isReadOnly: boolean;
}

/** Which names are reserved for others than one key. */
export interface NameRule {
  isClosed(name: string): boolean;
  terms: string;
}

/** A scope admits a service only if it has tags and all of them are in scope. */
function scopeTest(grants: Grant[]): ((tags: readonly string[]) => boolean) | undefined {
  if (grants.some(({ scopes }) => scopes.length === 0)) return undefined;
  const tests = grants.map(({ scopes }) => scopes.map(anyTagTest));
  return (tags) => tags.length > 0 && tests.some((scopes) => scopes.every((inScope) => tags.every(inScope)));
}

export function standingFrom(grants: Grant[], names: NameRule | undefined): Trusted {
  const offering = grants.filter(({ isReadOnly }) => !isReadOnly);
  if (offering.length === 0) return { trusted: true, isReadOnly: true, whyNot: () => 'read-only', terms: 'read-only' };
  const inScope = scopeTest(offering);
  const terms = JSON.stringify([offering.map(({ scopes }) => scopes), names?.terms]);
  const whyNot = ({ name, tags }: Offering): Restriction | undefined => {
    if (inScope && !inScope(tags)) return 'out-of-scope';
    return names?.isClosed(name) ? 'reserved' : undefined;
  };
  return { trusted: true, isReadOnly: false, whyNot: (inScope ?? names) && whyNot, terms };
}

/** Says why a scope, if there is one, does not admit a service's tags. */
export function scopeFault(scope: string[] | undefined): (tags: readonly string[]) => string | undefined {
  if (!scope) return () => undefined;
  const inScope = anyTagTest(scope);
  const named = `the scope ${quote(scope.join())}`;
  return (tags) => {
    const outside = tags.find((tag) => !inScope(tag));
    if (outside !== undefined) return `its tag ${quote(outside)} is outside ${named}`;
    return tags.length === 0 ? `it needs a tag in ${named}` : undefined;
  };
}
