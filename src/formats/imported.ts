import { isObject } from '../util/schema.js';

export type Fields = Record<string, unknown>;

/** A service in leyline's own form, not yet checked, with whatever did not survive the conversion. */
export interface Imported {
  service: Fields;
  dropped?: string[];
  /** A choice that was made for the user. */
  note?: string;
  /** Tells it apart, should the file list its name more than once. */
  variant?: unknown;
  /** The ID of the descriptor that it was copied from. */
  copiedId?: string;
}

export function objectsIn(value: unknown): Fields[] {
  return [value].flat().filter(isObject);
}

export function otherKeys(object: Fields, carried: string[], prefix = ''): string[] {
  return Object.keys(object)
    .filter((key) => !carried.includes(key))
    .map((key) => prefix + key);
}

export function withoutBlanks(object: Fields): Fields {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value != null && value !== ''));
}

/** Consul's files use `snake_case` and its HTTP API `CamelCase`. */
export function plainKeys(object: Fields): Fields {
  return Object.fromEntries(
    Object.entries(object).map(([key, value]) => [key.toLowerCase().replaceAll('_', ''), value]),
  );
}
