import * as v from 'valibot';
import { targetOf } from '../formats/prometheus-targets.js';
import { LIMITS } from '../model/limits.js';
import { QuerySchema } from '../model/query.js';
import { Count, Flag, duration, fields, list, text, words } from '../util/schema.js';
import { inSlices, mapInSlices } from '../util/slices.js';
import { printable } from '../util/text.js';
import { caveats, summaryOf, whyNoUrl, whyNothing } from '../diagnosis/answer-notes.js';
import { noteText, type Note } from '../diagnosis/wording/notes.js';
import { explain, type Hidden } from '../diagnosis/explain.js';
import { reportOf, type ErrorReport } from '../util/errors.js';
import { isPutOut, notCurrent, type Doubt } from '../node/certainty.js';
import { lookUp } from '../node/lookup.js';
import { worksFor } from '../node/reach.js';
import { ownScopeTest } from '../node/fleet/membership.js';
import type { Source } from '../node/node.js';
import { isCertificate } from '../trust/credentials.js';
import type { Trust } from '../trust/trust.js';
import type { Held } from '../registry/holding.js';
import { operation, type Call } from './operation.js';

const MOST_COMPLETIONS = 200;

function prometheusTarget(held: Held): Buffer | undefined {
  const target = worksFor(held, 'local') && targetOf(held);
  return target ? Buffer.from(JSON.stringify(target)) : undefined;
}

async function prometheusTargets(found: Held[]): Promise<Buffer[]> {
  return (await mapInSlices(found, prometheusTarget)).filter((target) => target !== undefined);
}

function labelsOf(trust: Trust, keys: Iterable<string>): Record<string, string | undefined> {
  return Object.fromEntries([...new Set(keys)].map((key) => [key, trust.labelOf(key)]));
}

const DiscoverSchema = fields({
  query: QuerySchema,
  min: v.optional(Count),
  wait: v.optional(duration(0)),
  explain: v.optional(Flag),
  prometheus: v.optional(Flag),
  /** Only services with a URL that works from this host: all of them, or one at random. */
  resolve: v.optional(v.picklist(['one', 'all'])),
});

export interface DiscoverResult {
  /** Descriptors, or Prometheus targets. */
  items: Buffer[];
  /** How many services matched, up to the larger of the limit and `min`. */
  matched: number;
  labels: Record<string, string | undefined>;
  hidden?: Hidden[];
  /** With `explain`, what is hidden is worth listing even if the node cannot tell what matches. */
  error?: ErrorReport;
  notes: string[];
}

function isCallable(held: Held): boolean {
  return Boolean(held.metadata.url) && worksFor(held, 'local');
}

function oneOf(matches: Held[]): Held[] {
  const index = Math.floor(Math.random() * matches.length);
  return matches.slice(index, index + 1);
}

/** The error's message already names the doubt. */
function hintFrom(notes: Note[], doubt: Doubt): string | undefined {
  const others = notes.filter(({ kind }) => kind !== doubt);
  return others.map(noteText).join(' ') || undefined;
}

async function discover(
  source: Source,
  args: v.InferOutput<typeof DiscoverSchema>,
  { signal }: Call,
): Promise<DiscoverResult> {
  const { home, peering } = source;
  const { min, wait, resolve } = args;
  const query = home.withProviderKey(args.query);
  const limit = query.limit === undefined ? undefined : Math.max(query.limit, min ?? 1);
  const options = { min, wait, signal, accept: resolve && isCallable };
  const { found: matches, fresh, gaps, doubt } = await lookUp(source, { ...query, limit }, options);
  signal?.throwIfAborted();
  const found = resolve === 'one' ? oneOf(matches) : matches.slice(0, query.limit);
  const items = args.prometheus ? await prometheusTargets(found) : found.map(({ bytes }) => bytes);
  const hidden = args.explain ? await explain(source, query, true) : undefined;
  const isMet = fresh >= (min ?? 0);

  const notes: Note[] = wait && isMet ? [] : [...gaps];
  if (matches.length === 0) notes.push(...(await whyNothing(source, query)));
  if (matches.length === 0 && resolve) notes.push(...(await whyNoUrl(home.registry, query)));
  if (matches.length === 0 && !hidden) notes.push(...summaryOf(await explain(source, query, false), peering));
  notes.push(...caveats(source, query, hidden));
  if (items.length < found.length) notes.push({ kind: 'no-endpoint', count: found.length - items.length });
  // Gaps and caveats have told of the others.
  if (doubt && doubt !== 'unanswered' && !isPutOut(doubt)) notes.push({ kind: doubt });
  else if (!wait && peering.isBehind) notes.push({ kind: 'catching-up' });
  if (!isMet && !hidden && !resolve && !notes.some(({ kind }) => kind === 'some-hidden'))
    notes.push({ kind: 'try-explain' });
  const isUnknown = !isMet || matches.length === 0 || (args.prometheus && doubt === 'starting');
  const error = doubt && isUnknown ? notCurrent(doubt, hintFrom(notes, doubt)) : undefined;
  if (error && !hidden) throw error;
  const providers = [...found, ...(hidden ?? [])].map(({ providerPubkey }) => providerPubkey);
  return {
    items,
    matched: matches.length,
    error: error && reportOf(error),
    labels: labelsOf(home.trust, providers),
    hidden,
    notes: notes.map(noteText),
  };
}

export const lookupOperations = {
  discover: operation('lookup', DiscoverSchema, discover),

  local: operation('read', fields({ query: QuerySchema }), async ({ home }, { query }, { byApp }) => {
    const { registrar } = home;
    const registrations = await registrar.matching(
      home.withProviderKey(query),
      ({ service }) => !byApp || service.byApp === true,
    );
    const scopeFaultOf = ownScopeTest(home.trust);
    return {
      items: await mapInSlices(registrations, (registration) => registrar.descriptorOf(registration)),
      states: await mapInSlices(registrations, (each) => ({
        state: registrar.stateOf(each),
        instance: each.service.instance,
        reason: each.drained,
        lastFailure: each.monitor?.lastFailure,
        outOfScope: scopeFaultOf(each.service),
        expose: each.service.expose,
        allow: each.service.allow?.map((who) => home.trust.labelOf(who) ?? who),
      })),
    };
  }),

  labels: operation('read', fields({ keys: list(words(64), LIMITS.offers) }), ({ home }, { keys }) => ({
    labels: labelsOf(home.trust, keys),
  })),

  complete: operation(
    'read',
    fields({ kind: v.picklist(['name', 'service', 'tag', 'key', 'invite']), prefix: text(LIMITS.name) }),
    async ({ home }, { kind, prefix }) => {
      const { registry, registrar, trust, issuer } = home;
      const own = [...registrar.byId.values()].map(({ service }) => service);
      const startsRight = ({ name }: Held): boolean => name.startsWith(prefix);
      const sources = {
        service: () => own.map(({ name }) => name),
        name: async () => {
          const found = await registry.findInSlices({ name: prefix, limit: 10 * MOST_COMPLETIONS }, startsRight);
          return [...found, ...own].map(({ name }) => name);
        },
        tag: () => [...registry.index.tags(), ...own.flatMap(({ tags }) => tags)],
        key: () => [
          ...trust.entries.map(({ label, publicKey }) => label ?? publicKey),
          ...trust.current.filter(isCertificate).map(({ name }) => name),
          ...registry.absences.keys.keys(),
        ],
        invite: () => issuer.invites().map(({ id }) => id),
      };
      const words = new Set<string>();
      await inSlices(await sources[kind](), (word) => {
        if (words.size < MOST_COMPLETIONS && word.startsWith(prefix) && printable(word) === word) words.add(word);
      });
      return { words: [...words].sort() };
    },
  ),
};
