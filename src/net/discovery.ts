/** `/leyline/discovery/1.0.0`, which the original Leyline also speaks. docs/protocol.md specifies it. */
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Connection, Stream } from '@libp2p/interface';
import * as v from 'valibot';
import { LIMITS } from '../model/limits.js';
import { WireQuerySchema } from '../model/query.js';
import { descriptorIn } from '../model/records.js';
import { Lane } from '../util/lane.js';
import { isObject, tryJson } from '../util/schema.js';
import { batches, joinJson } from '../util/slices.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import { shareWith } from '../sync/credential-exchange.js';
import type { Replica } from '../sync/replica.js';
import { jsonFrame, keyOf, readFrames, request, requestFrames, writeFrames } from './framing.js';
import type { Gate } from './gate.js';
import { gatherWindowUpdates } from './internals.js';
import { DISCOVERY_PROTOCOL } from './protocols.js';

const SERVICES_PER_RESULT = 100;
const BYTES_PER_RESULT = 512 * 1024;
const STRANGER_FRAMES_PER_STREAM = 256;
const STRANGERS_ASKED_AT_ONCE = 32;
const ADMISSION_BATCH = 256;

const QueryMessage = v.object({
  kind: v.literal('query'),
  requestId: v.pipe(v.string(), v.maxLength(1024)),
  query: v.unknown(),
});
const ResultMessage = v.object({
  kind: v.literal('result'),
  requestId: v.string(),
  result: v.object({ services: v.custom<unknown[]>(Array.isArray) }),
});

/** The original discards a whole result if one descriptor in it is past these limits. */
export function fitsOriginal(bytes: Buffer): boolean {
  const { tags, description, multiaddrs, metadata } = descriptorIn(bytes);
  const pairs = Object.entries(metadata);
  return (
    tags.length <= 50 &&
    pairs.length <= 50 &&
    [description, ...multiaddrs, ...pairs.flat()].every((text) => text.length <= 512)
  );
}

/** The matches of a peer's query, which are yet to be sent. */
interface Answer {
  requestId: string;
  found: Held[];
  limit?: number;
}

/** The peer's answer is as long as the original Leyline ever gives, so there may be more. */
export class CutShort extends Error {
  constructor() {
    super(`it lists at most ${SERVICES_PER_RESULT} services, so narrow the query with --tag or --name`);
  }
}

export class Discovery {
  /** Each may be sending a large frame, which is held until it is whole. */
  readonly #askingStrangers = new Lane(STRANGERS_ASKED_AT_ONCE);

  constructor(
    private readonly replica: Replica,
    private readonly gate: Gate,
    private readonly peerId: string,
    private readonly isLeyline: (connection: Connection) => boolean,
  ) {}

  /** Answers queries and takes advertisements until the opener ends its side. */
  serve(stream: Stream, connection: Connection): Promise<void> {
    gatherWindowUpdates(stream);
    return this.gate.serve(stream, connection, async (gone) => {
      let frames = 0;
      for await (const frame of readFrames(stream, LIMITS.requestFrameBytes)) {
        const isStranger = this.gate.isStranger(connection);
        if (isStranger && ++frames > STRANGER_FRAMES_PER_STREAM) throw new Error('too many frames');
        const answer = await this.gate.handleAlone(isStranger, () => this.#handle(frame, connection, gone), gone);
        if (answer) await this.#send(stream, connection, answer, gone);
      }
    });
  }

  /**
   * Asks a peer, and admits what it answers. Rejects unless that is all that it has.
   * The limit stays here, where it can be applied after our own trust.
   */
  async query(connection: Connection, { limit: _, ...query }: ServiceQuery, signal: AbortSignal): Promise<void> {
    // The original would take a wildcard literally. Results are checked against the query in any case.
    if (query.tags?.some((tag) => tag.includes('*')) && !this.isLeyline(connection)) delete query.tags;
    const requestId = randomUUID();
    let [results, services] = [0, 0];
    const frame = jsonFrame({ kind: 'query', query, requestId, ...this.#envelope() });
    const isStranger = this.gate.isStranger(connection);
    const take = async (reply: Buffer): Promise<void> => {
      const message = tryJson(reply.toString());
      if (!v.is(ResultMessage, message) || message.requestId !== requestId) return;
      results++;
      services += message.result.services.length;
      for (const batch of batches(message.result.services, ADMISSION_BATCH))
        await this.#take(batch, this.isLeyline(connection));
    };
    const limits = { signal, maxBytes: isStranger ? LIMITS.strangerResultBytes : LIMITS.frameBytes };
    const ask = (): Promise<void> =>
      requestFrames(connection, DISCOVERY_PROTOCOL, [frame], limits, (reply) =>
        this.gate.handleAlone(isStranger, () => take(reply), signal),
      );
    await (isStranger ? this.#askingStrangers.run(ask, signal) : ask());
    if (results === 0) throw new Error('it hung up with no result, as it does past its rate limit');
    if (results === 1 && services === SERVICES_PER_RESULT && !this.isLeyline(connection)) throw new CutShort();
  }

  async advertise(connection: Connection, descriptors: Buffer[], signal: AbortSignal): Promise<void> {
    const envelope = JSON.stringify(this.#envelope()).slice(1);
    const frames = descriptors.map((bytes) =>
      joinJson('{"kind":"advertisement","descriptor":', [bytes], `,${envelope}`),
    );
    await request(connection, DISCOVERY_PROTOCOL, frames, { signal, maxBytes: LIMITS.frameBytes }, () => undefined);
  }

  isStranger(connection: Connection): boolean {
    return this.gate.isStranger(connection);
  }

  #envelope(): { senderPeerId: string; timestamp: number } {
    return { senderPeerId: this.peerId, timestamp: this.replica.registry.clock.now() };
  }

  async #take(descriptors: unknown[], isLive = false): Promise<void> {
    // This protocol carries descriptors only; anything else is refused as malformed.
    await this.replica.intake.admit(
      descriptors.map((value) => (isObject(value) && 'providerPubkey' in value ? value : undefined)),
      { isLive },
    );
    await nextTurn();
  }

  #readableBy(connection: Connection): (held: Held) => boolean {
    const { registry, share, publisher } = this.replica;
    const trusted = registry.trust.trusts(keyOf(connection));
    const shared = shareWith(registry.trust, share, keyOf(connection));
    const withheld = publisher.isStandingBy ? registry.trust.self : undefined;
    return ({ holding }) => holding.key !== withheld && registry.mayShare(holding, shared, trusted);
  }

  /** Takes an advertisement, or searches for a query. Nothing of the decoded frame is kept. */
  async #handle(frame: Buffer, connection: Connection, gone: AbortSignal): Promise<Answer | undefined> {
    const message = tryJson(frame.toString());
    if (!v.is(QueryMessage, message)) {
      await this.#take(isObject(message) && message.kind === 'advertisement' ? [message.descriptor] : []);
      return undefined;
    }
    const { requestId } = message;
    const parsed = v.safeParse(WireQuerySchema, message.query);
    // An empty result would say that nothing matches.
    if (!parsed.success) return undefined;
    const { limit, ...query } = parsed.output;
    const tooLong = new AbortController();
    const timer = this.gate.isStranger(connection) ? setTimeout(() => tooLong.abort(), LIMITS.strangerScanTime) : 0;
    const found = await this.replica.registry
      .findInSlices(query, this.#readableBy(connection), AbortSignal.any([gone, tooLong.signal]))
      .finally(() => clearTimeout(timer));
    return { requestId, found, limit };
  }

  async #send(stream: Stream, connection: Connection, answer: Answer, gone: AbortSignal): Promise<void> {
    const { registry } = this.replica;
    const { requestId, found } = answer;
    const isStranger = this.gate.isStranger(connection);
    const takesAnySize = this.isLeyline(connection);
    let room = answer.limit ?? Infinity;
    const head = `{"kind":"result","requestId":${JSON.stringify(requestId)},"result":{"services":[`;
    const weigh = ({ bytes }: Held): number => Math.max(bytes.length, BYTES_PER_RESULT / SERVICES_PER_RESULT + 1);
    for (const batch of found.length > 0 ? batches(found, BYTES_PER_RESULT, weigh) : [[]]) {
      const encode = (): Buffer => {
        const services = batch
          .filter(this.#readableBy(connection))
          .map(({ bytes }) => bytes)
          .filter((bytes) => takesAnySize || fitsOriginal(bytes))
          .slice(0, room);
        room -= services.length;
        return joinJson(head, services, `],"responderId":"${this.peerId}","timestamp":${registry.clock.now()}}}`);
      };
      await writeFrames(stream, [await this.gate.handle(isStranger, encode, gone)]);
      if (room <= 0) return;
      if (found.length > batch.length) await nextTurn();
    }
  }
}
