/** The one call of gRPC's health protocol, `grpc.health.v1`. Each of its two messages has a single field. */
import type { ClientHttp2Stream, IncomingHttpHeaders } from 'node:http2';
import * as varint from 'uint8-varint';
import { parseGrpcTarget, type Check } from '../../../model/check.js';
import { formatHostPort } from '../../../util/address.js';
import { openSocket, usesTls } from './socket.js';

/** A message follows a byte that says whether it is compressed, and its length in four more. */
const PREFIX_BYTES = 5;
/** Protobuf's tags for field 1, as text and as a number. */
const SERVICE_TAG = 0x0a;
const STATUS_TAG = 0x08;
const MOST_REPLY_BYTES = 4096;
const STATUSES = ['UNKNOWN', 'SERVING', 'NOT_SERVING', 'SERVICE_UNKNOWN'];
const CALL_ERRORS: Record<string, string> = {
  5: 'the server does not know that service',
  12: 'the server has no health service',
};

function requestFor(service: string): Buffer {
  const name = Buffer.from(service);
  const framed = Buffer.concat([Buffer.alloc(PREFIX_BYTES), Buffer.of(SERVICE_TAG), varint.encode(name.length), name]);
  framed.writeUInt32BE(framed.length - PREFIX_BYTES, 1);
  return framed;
}

/** Protobuf leaves out a field that is zero. */
function statusIn(reply: Buffer): string {
  const status = reply[PREFIX_BYTES] === STATUS_TAG ? reply[PREFIX_BYTES + 1]! : 0;
  return STATUSES[status] ?? `status ${status}`;
}

async function readReply(call: ClientHttp2Stream): Promise<Buffer> {
  // The call's status is in the trailers or, when it fails at once, in the headers.
  const headers: IncomingHttpHeaders = {};
  for (const event of ['response', 'trailers']) call.on(event, (more: object) => Object.assign(headers, more));
  let reply = Buffer.alloc(0);
  for await (const chunk of call as AsyncIterable<Buffer>) {
    reply = Buffer.concat([reply, chunk]);
    if (reply.length > MOST_REPLY_BYTES) break;
  }
  const status = headers['grpc-status']?.toString();
  if (status === undefined) throw new Error('the answer is not gRPC');
  if (status !== '0') throw new Error(`gRPC: ${CALL_ERRORS[status] ?? `error ${status}`}`);
  return reply;
}

export async function probeGrpc(check: Check, signal: AbortSignal): Promise<void> {
  const target = parseGrpcTarget(check.grpc!)!;
  const { connect } = await import('node:http2');
  const socket = await openSocket(target, check, signal, ['h2']);
  const origin = `${usesTls(check) ? 'https' : 'http'}://${formatHostPort(target)}`;
  // The session's errors also end the call, which reports them.
  const session = connect(origin, { createConnection: () => socket }).on('error', () => undefined);
  try {
    const headers = {
      ...check.headers,
      ':method': 'POST',
      ':path': '/grpc.health.v1.Health/Check',
      'content-type': 'application/grpc',
      te: 'trailers',
    };
    const status = statusIn(await readReply(session.request(headers, { signal }).end(requestFor(target.service))));
    if (status !== 'SERVING') throw new Error(`gRPC: ${status}`);
  } finally {
    session.destroy();
  }
}
