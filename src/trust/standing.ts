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

/** The names that one fleet has reserved for others than one key. */
export interface NameRule {
  isClosed(name: string): boolean;
  terms: string;
}

/** One ground for trusting a key: tag scopes and name rules that must all hold, until a time. */
export interface Grant {
  scopes: string[][];
  names: NameRule[];
  until: number;
  isReadOnly: boolean;
}

/** A scope admits a service only if it has tags and all of them are in scope. */
function restrictionTest({ scopes, names }: Grant): (service: Offering) => Restriction | undefined {
  const scopeTests = scopes.map(anyTagTest);
  return ({ name, tags }) => {
    if (!scopeTests.every((inScope) => tags.length > 0 && tags.every(inScope))) return 'out-of-scope';
    return names.some((rule) => rule.isClosed(name)) ? 'reserved' : undefined;
  };
}

/** A key may offer what any one of its grants admits. */
export function standingFrom(grants: Grant[]): Trusted {
  const offering = grants.filter(({ isReadOnly }) => !isReadOnly);
  if (offering.length === 0) return { trusted: true, isReadOnly: true, whyNot: () => 'read-only', terms: 'read-only' };
  const terms = JSON.stringify(offering.map(({ scopes, names }) => [scopes, names.map((rule) => rule.terms)]));
  const isFree = offering.some(({ scopes, names }) => scopes.length + names.length === 0);
  const tests = offering.map(restrictionTest);
  const whyNot = (service: Offering): Restriction | undefined => {
    const restrictions = tests.map((test) => test(service));
    if (restrictions.includes(undefined)) return undefined;
    return restrictions.includes('reserved') ? 'reserved' : 'out-of-scope';
  };
  return { trusted: true, isReadOnly: false, whyNot: isFree ? undefined : whyNot, terms };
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
