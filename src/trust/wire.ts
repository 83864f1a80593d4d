/** How credentials travel in a frame of either protocol. */
import * as v from 'valibot';
import { batches } from '../util/slices.js';
import { isCredential, type Credential } from './credentials.js';

const MOST_IN_LIST = 256;
/** Checking this many takes a few tens of milliseconds, and they come to at most 200 KiB. */
const FRAME_WEIGHT = 64;

/** What may go in `credentials`: these kinds, with no other field. A receiver may close the link on anything else there. */
const BASIC = new Map([
  ['certificate', ['kind', 'issuer', 'member', 'name', 'issuedAt', 'expiresAt', 'tags', 'signature']],
  ['revocation', ['kind', 'issuer', 'member', 'signature']],
  ['succession', ['kind', 'from', 'to', 'acceptance', 'signature']],
]);

const List = v.pipe(v.array(v.unknown()), v.maxLength(MOST_IN_LIST));
export const parcelFields = { credentials: List, extended: v.optional(List), more: v.optional(v.boolean()) };
export type Parcel = v.InferOutput<v.ObjectSchema<typeof parcelFields, undefined>>;

function isBasic(credential: Credential): boolean {
  const fields = BASIC.get(credential.kind);
  return fields !== undefined && Object.keys(credential).every((field) => fields.includes(field));
}

/** One for each half KiB, or thereabouts. */
function weightOf(credential: Credential): number {
  if (!isBasic(credential)) return Math.ceil(JSON.stringify(credential).length / 512);
  return 1 + (credential.kind === 'certificate' ? (credential.tags?.length ?? 0) : 0);
}

/** For a few credentials that must go in one frame. Of too many, the last are taken. */
export function pack(credentials: Credential[]): Parcel {
  const extended = credentials.filter((each) => !isBasic(each)).slice(-MOST_IN_LIST);
  return { credentials: credentials.filter(isBasic).slice(-MOST_IN_LIST), ...(extended.length > 0 && { extended }) };
}

/** Leaves out what is of an unknown kind, or malformed. */
export function unpack({ credentials, extended = [] }: Parcel): Credential[] {
  return [...credentials, ...extended].filter(isCredential);
}

/**
 * Parts credentials so that none comes in a later frame than one that it makes relevant. A succession matters once its
 * key is known as an issuer, an admin or a member, so among several frames it is sent at each of those points.
 */
export function inOrderOfRelevance(credentials: Credential[]): Credential[][] {
  if (credentials.length === 0) return [];
  if (credentials.reduce((sum, each) => sum + weightOf(each), 0) <= FRAME_WEIGHT) return [credentials];
  const only = (kind: string): Credential[] => credentials.filter((each) => each.kind === kind);
  const successions = only('succession');
  const rest = credentials.filter(({ kind }) => !['succession', 'promotion', 'departure'].includes(kind));
  const ordered = [successions, only('promotion'), successions, rest, successions, only('departure')].flat();
  return [...batches(ordered, FRAME_WEIGHT, weightOf)];
}

export function inParcels(credentials: Credential[]): Parcel[] {
  const parts = inOrderOfRelevance(credentials);
  return parts.map((each, index) => ({ ...pack(each), ...(index < parts.length - 1 && { more: true }) }));
}
