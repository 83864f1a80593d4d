/** `/leyline/discovery/1.0.0`, which the original Leyline also speaks. docs/protocol.md specifies it. */
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Connection, Stream } from '@libp2p/interface';
import * as v from 'valibot';
import { LIMITS } from '../model/limits.js';
import { WireQuerySchema } from '../model/query.js';
import { descriptorIn } from '../model/records.js';
import { isObject } from '../util/schema.js';
import { batches, joinJson } from '../util/slices.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import { shareWith } from '../sync/credential-exchange.js';
import type { Replica } from '../sync/replica.js';
import { jsonFrame, keyOf, readMessages, request, writeFrames } from './framing.js';
import type { Gate } from './gate.js';
import { gatherWindowUpdates } from './internals.js';
import { DISCOVERY_PROTOCOL } from './protocols.js';

const SERVICES_PER_RESULT = 100;
const BYTES_PER_RESULT = 512 * 1024;
const STRANGER_FRAMES_PER_STREAM = 256;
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

export class Discovery {
  constructor(
    private readonly replica: Replica,
    private readonly gate: Gate,
    private readonly peerId: string,
    private readonly isLeyline: (connection: Connection) => boolean,
  ) {}

  /** Answers queries and takes advertisements until the opener ends its side. */
  serve(stream: Stream, connection: Connection): Promise<void> {
    gatherWindowUpdates(stream);
    return this.gate.serve(stream, connection, async () => {
      let frames = 0;
      for await (const message of readMessages(stream, LIMITS.requestFrameBytes)) {
        const isStranger = this.gate.isStranger(connection);
        if (isStranger && ++frames > STRANGER_FRAMES_PER_STREAM) throw new Error('too many frames');
        const descriptors = isObject(message) && message.kind === 'advertisement' ? [message.descriptor] : [];
        if (v.is(QueryMessage, message)) await this.#answer(stream, connection, message);
        else await this.gate.handle(isStranger, () => this.#take(descriptors));
      }
    });
  }

  /** Asks a peer, and admits what it answers. The limit stays here, where it can be applied after our own trust. */
  async query(connection: Connection, { limit: _, ...query }: ServiceQuery, signal: AbortSignal): Promise<void> {
    // The original would take a wildcard literally. Results are checked against the query in any case.
    if (query.tags?.some((tag) => tag.includes('*')) && !this.isLeyline(connection)) delete query.tags;
    const requestId = randomUUID();
    const frame = jsonFrame({ kind: 'query', query, requestId, ...this.#envelope() });
    await request(connection, DISCOVERY_PROTOCOL, [frame], { signal, maxBytes: LIMITS.frameBytes }, async (message) => {
      if (!v.is(ResultMessage, message) || message.requestId !== requestId) return;
      for (const batch of batches(message.result.services, ADMISSION_BATCH))
        await this.gate.handle(this.gate.isStranger(connection), () => this.#take(batch));
    });
  }

  async advertise(connection: Connection, descriptors: Buffer[], signal: AbortSignal): Promise<void> {
    const envelope = JSON.stringify(this.#envelope()).slice(1);
    const frames = descriptors.map((bytes) =>
      joinJson('{"kind":"advertisement","descriptor":', [bytes], `,${envelope}`),
    );
    await request(connection, DISCOVERY_PROTOCOL, frames, { signal, maxBytes: LIMITS.frameBytes }, () => undefined);
  }

  #envelope(): { senderPeerId: string; timestamp: number } {
    return { senderPeerId: this.peerId, timestamp: this.replica.registry.clock.now() };
  }

  async #take(descriptors: unknown[]): Promise<void> {
    // This protocol carries descriptors only; anything else is refused as malformed.
    await this.replica.intake.admit(
      descriptors.map((value) => (isObject(value) && 'providerPubkey' in value ? value : undefined)),
    );
    await nextTurn();
  }

  async #answer(stream: Stream, connection: Connection, message: v.InferOutput<typeof QueryMessage>): Promise<void> {
    const { registry, share } = this.replica;
    const isStranger = this.gate.isStranger(connection);
    const query = v.safeParse(WireQuerySchema, message.query);
    const takesAnySize = this.isLeyline(connection);
    const readable = (): ((held: Held) => boolean) => {
      const trusted = registry.trust.trusts(keyOf(connection));
      const shared = shareWith(registry.trust, share, keyOf(connection));
      return (held) => registry.mayShare(held.holding, shared, trusted);
    };
    const found = await this.gate.handle(isStranger, () =>
      query.success ? registry.find({ ...query.output, limit: undefined }, readable()) : [],
    );

    let room = (query.success ? query.output.limit : undefined) ?? Infinity;
    const head = `{"kind":"result","requestId":${JSON.stringify(message.requestId)},"result":{"services":[`;
    const weigh = ({ bytes }: Held): number => Math.max(bytes.length, BYTES_PER_RESULT / SERVICES_PER_RESULT + 1);
    for (const batch of found.length > 0 ? batches(found, BYTES_PER_RESULT, weigh) : [[]]) {
      const frame = await this.gate.handle(isStranger, () => {
        const services = batch
          .filter(readable())
          .map(({ bytes }) => bytes)
          .filter((bytes) => takesAnySize || fitsOriginal(bytes))
          .slice(0, room);
        room -= services.length;
        return joinJson(head, services, `],"responderId":"${this.peerId}","timestamp":${registry.clock.now()}}}`);
      });
      await writeFrames(stream, [frame]);
      if (room <= 0) return;
      if (found.length > batch.length) await nextTurn();
    }
  }
}
