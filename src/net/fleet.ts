/** `/leyline/fleet/1.0.0`: one request and its reply, for nodes that have no link. docs/protocol.md specifies it. */
import type { Connection, Stream } from '@libp2p/interface';
import * as v from 'valibot';
import { Id, Time } from '../model/fields.js';
import { LIMITS } from '../model/limits.js';
import { CoverageSchema, RunningMembers, coverageOf, runningMembers } from '../sync/account.js';
import { credentialSum, credentialsFor, refuseForger, shareWith } from '../sync/credential-exchange.js';
import type { Replica } from '../sync/replica.js';
import { MEMBER_NAME, type Credential } from '../trust/credentials.js';
import { learnInSlices } from '../trust/learning.js';
import { inParcels, pack, parcelFields, unpack } from '../trust/wire.js';
import { LeylineError, reportOf } from '../util/errors.js';
import { isObject } from '../util/schema.js';
import { printable, quote } from '../util/text.js';
import { jsonFrame, keyOf, readMessages, request, writeFrames } from './framing.js';
import type { Gate } from './gate.js';
import { FLEET_PROTOCOL } from './protocols.js';

const DEADLINE_MS = 5000;
const Name = v.pipe(v.string(), v.regex(MEMBER_NAME));

const Request = v.object({
  kind: v.literal('introduce'),
  ...parcelFields,
  /** As in `hello`: if it is the receiver's too, credentials need not be sent. */
  sum: v.optional(v.number()),
  join: v.optional(v.object({ secret: Id, name: Name })),
});

const REPLIES = [
  v.object({ kind: v.literal('credentials'), ...parcelFields }),
  v.object({ kind: v.literal('refused'), message: v.string(), hint: v.optional(v.string()) }),
  v.object({
    kind: v.literal('welcome'),
    trusted: v.boolean(),
    time: Time,
    name: v.optional(Name),
    members: v.optional(RunningMembers),
    /** The asker may read nothing. */
    closed: v.optional(v.boolean()),
    /** The node is starting or cut off, so what it holds may not be all there is. */
    doubtful: v.optional(v.boolean()),
    coverage: v.optional(CoverageSchema),
  }),
];
const Reply = v.variant('kind', REPLIES);
const isOfKnownKind = (reply: unknown): boolean =>
  !isObject(reply) || REPLIES.some(({ entries }) => entries.kind.literal === reply.kind);

export type JoinRequest = NonNullable<v.InferOutput<typeof Request>['join']>;
export type Welcome = Extract<v.InferOutput<typeof Reply>, { kind: 'welcome' }>;
/** What a new member is told besides its certificate: the name of the issuer. */
export type JoinAnswer = Pick<Welcome, 'name'>;
export type Introduction = Welcome & { credentials: Credential[]; clockOffset: number };

/** What the protocol needs of the node that serves it. */
export interface FleetHost {
  /** Redeems an invite for a key, or throws with the reason to give it. */
  redeem(key: string, request: JoinRequest): Promise<JoinAnswer>;
  /** Whether what it holds, or just its own part, can be taken for all there is. It may wait a moment for a start to end. */
  isCurrent?: (part: 'own' | 'all') => Promise<boolean>;
}

function refusalFor(error: unknown): object {
  const { code, message, hint } = reportOf(error);
  return code === 'refused'
    ? { kind: 'refused', message, hint: hint ?? undefined }
    : { kind: 'refused', message: 'the issuer could not save the membership' };
}

async function welcomeFor({ registry, share, blindSpots }: Replica, host: FleetHost, key: string): Promise<Welcome> {
  const { trust } = registry;
  const readable = trust.trusts(key) ? 'all' : shareWith(trust, share, key);
  const isCurrent = readable !== 'none' && (await host.isCurrent?.(readable));
  const welcome = { kind: 'welcome', trusted: trust.trusts(key), time: trust.now() } as const;
  if (readable === 'none') return { ...welcome, closed: true };
  if (!welcome.trusted) return { ...welcome, doubtful: !isCurrent };
  const account = isCurrent ? { coverage: coverageOf(trust, blindSpots.keys) } : { doubtful: true };
  return { ...welcome, members: runningMembers(registry), ...account };
}

export function serveFleet(
  replica: Replica,
  gate: Gate,
  host: FleetHost,
  stream: Stream,
  connection: Connection,
): Promise<void> {
  const { trust } = replica.registry;
  const key = keyOf(connection);
  return gate.serve(stream, connection, async () => {
    const message: unknown = (await readMessages(stream, LIMITS.requestFrameBytes).next()).value;
    if (!v.is(Request, message)) throw new Error('malformed request');
    refuseForger(trust, key, await gate.handle(gate.isStranger(connection), () => trust.learn(unpack(message))));
    let joined: JoinAnswer | undefined;
    try {
      joined = message.join && (await host.redeem(key, message.join));
    } catch (error) {
      return writeFrames(stream, [jsonFrame(refusalFor(error))]);
    }
    const hasAll = !joined && trust.trusts(key) && message.sum === credentialSum(trust);
    for (const parcel of hasAll ? [] : inParcels(credentialsFor(trust, replica.share, key, false)))
      await writeFrames(stream, [jsonFrame({ kind: 'credentials', ...parcel })]);
    await writeFrames(stream, [jsonFrame({ ...(await welcomeFor(replica, host, key)), ...joined })]);
  });
}

/** Shows a peer our credentials, and learns from its own. With `join`, the caller must have checked the peer's key. */
export async function introduce(replica: Replica, connection: Connection, join?: JoinRequest): Promise<Introduction> {
  const { trust } = replica.registry;
  const credentials: Credential[] = [];
  let welcome: Welcome | undefined;
  const frame = jsonFrame({ kind: 'introduce', ...pack(trust.chainOf(trust.self)), sum: credentialSum(trust), join });
  await request(
    connection,
    FLEET_PROTOCOL,
    [frame],
    { signal: AbortSignal.timeout(DEADLINE_MS), maxBytes: LIMITS.syncFrameBytes },
    (reply) => {
      if (!isOfKnownKind(reply)) return;
      if (!v.is(Reply, reply) || credentials.length > 4 * LIMITS.offers) throw new Error('sent a malformed reply');
      if (reply.kind === 'refused')
        throw new LeylineError(
          'refused',
          `the issuer refused: ${quote(reply.message)}`,
          printable(reply.hint?.slice(0, 200) ?? 'Ask the issuer for a new token.'),
        );
      if (reply.kind === 'welcome') welcome = reply;
      else credentials.push(...unpack(reply));
    },
  );
  if (!welcome) throw new Error('hung up without an answer');
  const clockOffset = welcome.time - trust.now();
  refuseForger(trust, keyOf(connection), await learnInSlices(trust, credentials));
  return { ...welcome, credentials, clockOffset };
}
