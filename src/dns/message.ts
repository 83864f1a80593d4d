/**
 * DNS messages as bytes. dns-packet reads queries and writes records, but it does not compress names, so a reply is
 * put together here: RFC 1035, section 4.1.
 */
import packet, { type Answer, type Question } from 'dns-packet';

export const RCODE = {
  ok: 0,
  formatError: 1,
  serverFailure: 2,
  noSuchName: 3,
  notImplemented: 4,
  refused: 5,
  badVersion: 16,
};
export type Transport = 'udp' | 'tcp';

const HEADER_BYTES = 12;
/** A question's type and class, after its name. */
const QUESTION_TAIL = 4;
const RESPONSE = 0x8000;
const OPCODE = 0x7800;
const POINTER = 0xc000;
const POINTER_BYTES = 2;
const FARTHEST_POINTER = 0x3fff;
const LONGEST_LABEL = 63;
/** Over UDP, 512 unless the client offers more. 8192 is the most that HAProxy takes. */
const ROOM = { plain: 512, udp: 8192, tcp: 65_535 };

export interface Query {
  bytes: Buffer;
  /** Absent if the query cannot be read or answered, and `rcode` then says why. */
  question?: Question;
  rcode: number;
  /** Where the question ends in `bytes`. */
  end: number;
  /** The size that the client offered, if it speaks EDNS. */
  offered?: number;
}

/** A record without its owner's name, which a pointer will stand for. */
type Body = Buffer;

export interface Entry {
  body: Body;
  /** For SRV, NS and CNAME: the addresses of the name that the body ends with, and that name's length. */
  target?: { bytes: number; addresses: Body[] };
}

/** What to say about one name and type, ready for any number of replies. */
export interface Prepared {
  rcode: number;
  answers: Entry[];
  /** A CNAME's addresses are part of the answer, and others' are additional. */
  isAlias?: boolean;
  /** A whole record, for an answer that says "none". */
  authority?: Buffer;
}

export function encodeRecord(record: Answer): Buffer {
  return packet.encode({ answers: [record] }).subarray(HEADER_BYTES);
}

export function bodyOf(record: Answer): Body {
  return encodeRecord({ ...record, name: '.' }).subarray(1);
}

/** The reply repeats the question's bytes, so they must hold no pointer, and no dot that would read as two labels. */
function endOfQuestion(bytes: Buffer, { name }: Question): number | undefined {
  let offset = HEADER_BYTES;
  let labels = 0;
  for (; bytes[offset]; labels++) {
    if (bytes[offset]! > LONGEST_LABEL) return undefined;
    offset += bytes[offset]! + 1;
  }
  return labels === 0 || name.split('.').length === labels ? offset + 1 + QUESTION_TAIL : undefined;
}

/** Undefined for bytes that deserve no answer, such as another server's reply. */
export function readQuery(bytes: Buffer): Query | undefined {
  if (bytes.length < HEADER_BYTES || bytes.readUInt16BE(2) & RESPONSE) return undefined;
  const unreadable = { bytes, rcode: RCODE.formatError, end: HEADER_BYTES };
  if (bytes.readUInt16BE(2) & OPCODE) return { ...unreadable, rcode: RCODE.notImplemented };
  try {
    const { questions: [question, second] = [], additionals = [] } = packet.decode(bytes);
    const end = question && !second && endOfQuestion(bytes, question);
    if (!end) return unreadable;
    const edns = additionals.find((record) => record.type === 'OPT');
    const offered = edns?.udpPayloadSize;
    // RFC 6891, section 6.1.3.
    if (edns?.ednsVersion) return { bytes, rcode: RCODE.badVersion, end, offered };
    return { bytes, question, rcode: RCODE.ok, end, offered };
  } catch {
    return unreadable;
  }
}

function optRecord(extendedRcode: number): Buffer {
  const fields = { udpPayloadSize: ROOM.udp, extendedRcode, ednsVersion: 0, flags: 0, flag_do: false, options: [] };
  return encodeRecord({ type: 'OPT', name: '.', ...fields });
}

/** By the upper bits of the response code, which travel in this record. */
const OPT_RECORDS = [optRecord(0), optRecord(1)];
const scratch = Buffer.alloc(ROOM.tcp);

/** Writes records for as long as there is room. */
class Writer {
  constructor(
    public offset: number,
    private readonly room: number,
  ) {}

  raw(bytes: Buffer): void {
    scratch.set(bytes, this.offset);
    this.offset += bytes.length;
  }

  /** Writes all of the records or none, and gives their number. `owner` is where their name stands in the message. */
  records(owner: number, bodies: Body[]): number {
    const size = bodies.reduce((sum, body) => sum + POINTER_BYTES + body.length, 0);
    if (owner > FARTHEST_POINTER || this.offset + size > this.room) return 0;
    for (const body of bodies) {
      this.offset = scratch.writeUInt16BE(POINTER | owner, this.offset);
      this.raw(body);
    }
    return bodies.length;
  }

  fits({ length }: Buffer): boolean {
    return this.offset + length <= this.room;
  }
}

/** The answers start at a random one, so that clients that take the first, or get only some, are spread over all. */
export function writeReply({ bytes, end, offered }: Query, prepared: Prepared, transport: Transport): Buffer {
  const { rcode, answers, isAlias, authority } = prepared;
  const opt = offered === undefined ? undefined : OPT_RECORDS[rcode >> 4];
  const room = transport === 'tcp' ? ROOM.tcp : Math.min(Math.max(offered ?? 0, ROOM.plain), ROOM.udp);
  const writer = new Writer(bytes.copy(scratch, 0, 0, end), room - (opt?.length ?? 0));

  const targets: { at: number; addresses: Body[] }[] = [];
  const first = Math.floor(Math.random() * answers.length);
  let written = 0;
  for (; written < answers.length; written++) {
    const { body, target } = answers[(first + written) % answers.length]!;
    if (!writer.records(HEADER_BYTES, [body])) break;
    if (target?.addresses.length) targets.push({ at: writer.offset - target.bytes, addresses: target.addresses });
  }
  // Leaving out additional records is not truncation: RFC 2181, section 9.
  const addresses = targets.reduce((count, target) => count + writer.records(target.at, target.addresses), 0);
  const isCut = written < answers.length || (isAlias && targets.length > 0 && addresses === 0);
  const hasAuthority = authority !== undefined && writer.fits(authority);
  if (hasAuthority) writer.raw(authority);
  if (opt) writer.raw(opt);

  const isOurs = rcode === RCODE.ok || rcode === RCODE.noSuchName;
  const kept = bytes.readUInt16BE(2) & (OPCODE | packet.RECURSION_DESIRED);
  const marks = (isOurs ? packet.AUTHORITATIVE_ANSWER : 0) | (isCut ? packet.TRUNCATED_RESPONSE : 0);
  scratch.writeUInt16BE(RESPONSE | kept | marks | (rcode & 0xf), 2);
  scratch.writeUInt16BE(end > HEADER_BYTES ? 1 : 0, 4);
  scratch.writeUInt16BE(written + (isAlias ? addresses : 0), 6);
  scratch.writeUInt16BE(Number(hasAuthority), 8);
  scratch.writeUInt16BE((isAlias ? 0 : addresses) + (opt ? 1 : 0), 10);
  return Buffer.from(scratch.subarray(0, writer.offset));
}
