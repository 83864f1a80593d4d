/** Sessions that stay on one host: between a command and its node, and within a node that calls its own service. */
import { duplexPair, type Duplex } from 'node:stream';
import { LeylineError, reportOf, type ErrorReport } from '../util/errors.js';
import { reasonOf, type ErrorCodec } from './errors.js';
import { CONTROL_BYTES } from './frames.js';
import { Session, type SessionOptions } from './session.js';

/** What a command names in its `Upgrade` header. */
export const UPGRADE = 'leyline-connect/1';
/** JSON takes at most six bytes for a character, and the message and the hint share a frame. */
const MOST_CHARACTERS = Math.floor((CONTROL_BYTES - 128) / 6 / 2);

const WHOLE_ERRORS: ErrorCodec = {
  encode(error) {
    const { code, message, hint } = reportOf(error);
    const [shortMessage, shortHint] = [message, hint].map((text) => text?.slice(0, MOST_CHARACTERS));
    return JSON.stringify({ code, message: shortMessage, hint: shortHint, reason: reasonOf(error) });
  },
  decode(text) {
    const { code, message, hint, reason } = JSON.parse(text) as ErrorReport & { reason: string };
    return Object.assign(new LeylineError(code, message, hint ?? undefined), { reason });
  },
};

/** A Unix socket has no reset, so plain bytes on one could not tell a cut from an end. A session can. */
export function sessionOn(stream: Duplex, answer?: SessionOptions['answer']): Session {
  const carrier = {
    get isFull(): boolean {
      return stream.writableLength > 0;
    },
    send: (bytes: Buffer) => void stream.write(bytes, drained),
    close: () => void stream.destroy(),
  };
  const session = new Session(carrier, { answer, local: WHOLE_ERRORS });
  const drained = (): void => session.drained();
  stream.on('data', (bytes: Buffer) => session.receive(bytes));
  for (const event of ['end', 'error', 'close']) stream.on(event, () => session.close());
  return session;
}

/** A session whose other end is in this process. */
export function sessionWithin(answer: SessionOptions['answer']): Session {
  const [near, far] = duplexPair();
  sessionOn(far, answer);
  return sessionOn(near);
}
