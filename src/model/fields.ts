/** The fields that records and frames share. What other nodes send is either well formed or refused. */
import { isAbsolute } from 'node:path';
import * as v from 'valibot';
import { list, withoutNul, words } from '../util/schema.js';
import { LIMITS } from './limits.js';

const hex = (digits: number): v.GenericSchema<string> =>
  v.pipe(v.string(), v.regex(new RegExp(`^[0-9a-f]{${digits}}$`), `must be ${digits} lower-case hex digits`));
export const Key = hex(64);
export const Id = hex(32);
export const Signature = hex(128);
export const Time = v.pipe(v.number(), v.safeInteger(), v.minValue(0), v.maxValue(8e15));
export const Tags = v.pipe(v.array(v.pipe(v.string(), v.maxLength(LIMITS.tag))), v.maxLength(LIMITS.tags));
export const Addresses = v.pipe(
  v.array(v.pipe(v.string(), v.maxLength(LIMITS.address))),
  v.maxLength(LIMITS.addresses),
);

/** Tags as a person writes them. */
export const TagList = list(words(LIMITS.tag), LIMITS.tags);

/** A node's working directory is not that of whoever names a file to it. */
export const AbsolutePath = v.pipe(
  withoutNul(words(LIMITS.metadataValue)),
  v.check(isAbsolute, 'must be an absolute path'),
);
