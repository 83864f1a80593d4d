/** `/leyline/fleet/1.0.0`: one request and its reply, for nodes that have no link. docs/protocol.md specifies it. */
import type { Connection, Stream } from '@libp2p/interface';
import * as v from 'valibot';
import { CredentialSchema, MEMBER_NAME, type Credential } from '../trust/credentials.js';
import { LeylineError, reportOf } from '../util/errors.js';
import { LIMITS } from '../model/limits.js';
import { Addresses, Id, Key, Time } from '../model/fields.js';
import { printable, quote } from '../util/text.js';
import { credentialsFor, inFrames } from '../sync/credential-exchange.js';
import type { Replica } from '../sync/replica.js';
import { jsonFrame, keyOf, readMessages, request, writeFrames } from './framing.js';
import type { Gate } from './gate.js';
import { FLEET_PROTOCOL } from './protocols.js';

const DEADLINE_MS = 5000;
const Name = v.pipe(v.string(), v.regex(MEMBER_NAME));
const Credentials = v.pipe(v.array(CredentialSchema), v.maxLength(256));

const Request = v.object({
  kind: v.literal('introduce'),
  credentials: Credentials,
  join: v.optional(v.object({ secret: Id, name: Name })),
});

const Reply = v.variant('kind', [
  v.object({ kind: v.literal('credentials'), credentials: Credentials }),
  v.object({ kind: v.literal('refused'), message: v.string(), hint: v.optional(v.string()) }),
  v.object({
    kind: v.literal('welcome'),
    trusted: v.boolean(),
    time: Time,
    name: v.optional(Name),
    members: v.optional(v.pipe(v.array(v.object({ key: Key, addresses: Addresses })), v.maxLength(64))),
  }),
]);

export type JoinRequest = NonNullable<v.InferOutput<typeof Request>['join']>;
type Welcome = Extract<v.InferOutput<typeof Reply>, { kind: 'welcome' }>;
/** What an issuer tells a new member besides its certificate. */
export type JoinAnswer = Pick<Welcome, 'name' | 'members'>;
export type Introduction = Welcome & { credentials: Credential[]; clockOffset: number };

/** Redeems an invite for a key, or throws with the reason to give it. */
export type Redeem = (key: string, request: JoinRequest) => Promise<JoinAnswer>;

export function serveFleet(
  replica: Replica,
  gate: Gate,
  redeem: Redeem,
  stream: Stream,
  connection: Connection,
): Promise<void> {
  const { trust, clock } = replica.registry;
  const key = keyOf(connection);
  return gate.serve(stream, connection, async () => {
    const message: unknown = (await readMessages(stream, LIMITS.requestFrameBytes).next()).value;
    if (!v.is(Request, message)) throw new Error('malformed request');
    if (!(await gate.handle(gate.isStranger(connection), () => trust.learn(message.credentials))))
      throw new Error('forged credential');
    let joined: JoinAnswer | undefined;
    try {
      joined = message.join && (await redeem(key, message.join));
    } catch (error) {
      const { code, message, hint } = reportOf(error);
      return writeFrames(stream, [
        jsonFrame({
          kind: 'refused',
          message: code === 'refused' ? message : 'the issuer could not save the membership',
          hint: (code === 'refused' && hint) || undefined,
        }),
      ]);
    }
    for (const credentials of inFrames(credentialsFor(trust, replica.share, key, false)))
      await writeFrames(stream, [jsonFrame({ kind: 'credentials', credentials })]);
    await writeFrames(stream, [
      jsonFrame({ kind: 'welcome', trusted: trust.trusts(key), time: clock.source.wall(), ...joined }),
    ]);
  });
}

/** Shows a peer our credentials, and learns from its own. With `join`, the caller must have checked the peer's key. */
export async function introduce(replica: Replica, connection: Connection, join?: JoinRequest): Promise<Introduction> {
  const { trust, clock } = replica.registry;
  const credentials: Credential[] = [];
  let welcome: Welcome | undefined;
  const frame = jsonFrame({ kind: 'introduce', credentials: trust.chainOf(trust.self).slice(-256), join });
  await request(
    connection,
    FLEET_PROTOCOL,
    [frame],
    { signal: AbortSignal.timeout(DEADLINE_MS), maxBytes: LIMITS.syncFrameBytes },
    (reply) => {
      if (!v.is(Reply, reply) || credentials.length > 4 * LIMITS.offers) throw new Error('sent a malformed reply');
      if (reply.kind === 'refused')
        throw new LeylineError(
          'refused',
          `the issuer refused: ${quote(reply.message)}`,
          printable(reply.hint?.slice(0, 200) ?? 'Ask the issuer for a new token.'),
        );
      if (reply.kind === 'welcome') welcome = reply;
      else credentials.push(...reply.credentials);
    },
  );
  if (!welcome) throw new Error('hung up without an answer');
  const clockOffset = welcome.time - clock.source.wall();
  if (!trust.learn(credentials)) throw new Error('sent a forged credential');
  return { ...welcome, credentials, clockOffset };
}
