/** Reads JSON and YAML as people write them. A number keeps its spelling: `1.10` is not the same version as `1.1`. */
// Version 5 refuses files that people write, such as a list whose closing bracket is not indented.
import yaml from 'js-yaml';
import { invalid, messageOf } from '../util/errors.js';
import { parseJson } from '../util/json.js';
import { LIMITS } from '../model/limits.js';
import { tryJson } from '../util/schema.js';
import { printable } from '../util/text.js';

const DEEPEST = 64;
const ALIAS_GROWTH = 100;

const survivesAsNumber = (text: string): boolean => Number.isFinite(Number(text)) && String(Number(text)) === text;

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
/** Every JSON number that would print differently once parsed matches this, and most documents have none. */
const MAYBE_LOSSY = /[:,[]\s*(-0\b|-?\d+[.eE]|-?\d{16})/;

function keepSpelling(json: string): string {
  return json.replace(STRING_OR_NUMBER, (token) =>
    token.startsWith('"') || survivesAsNumber(token) ? token : `"${token}"`,
  );
}

const scalar = (name: string, resolve: (text: string) => boolean, construct: (text: string) => unknown): yaml.Type =>
  new yaml.Type(`tag:yaml.org,2002:${name}`, {
    kind: 'scalar',
    resolve: (text: string | null) => resolve(text ?? ''),
    construct,
  });

/** No dates, no octal, no `yes`: a scalar stays text unless turning it back into text gives what was written. */
const YAML_SCHEMA = yaml.FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar(
      'null',
      (text) => ['', '~', 'null'].includes(text),
      () => null,
    ),
    scalar(
      'bool',
      (text) => text === 'true' || text === 'false',
      (text) => text === 'true',
    ),
    scalar('float', survivesAsNumber, Number),
    scalar(
      'merge',
      (text) => text === '<<',
      (text) => text,
    ),
  ],
});

function parseYaml(text: string, source: string): unknown[] {
  try {
    return yaml.loadAll(text, null, { schema: YAML_SCHEMA }).filter((document) => document != null);
  } catch (error) {
    const { reason, mark } = error as Partial<yaml.YAMLException>;
    throw invalid(
      `${source} is not valid YAML${mark ? ` at line ${mark.line + 1}` : ''}: ${printable(reason ?? messageOf(error))}`,
    );
  }
}

/** Refuses deep nesting, and YAML aliases that loop or multiply, before anything recurses into them. */
function checkBulk(documents: unknown[], textLength: number, source: string): unknown[] {
  let room = Math.min(ALIAS_GROWTH * textLength + 2 ** 20, 2 * LIMITS.serviceFileBytes);
  const visit = (value: unknown, depth: number): void => {
    if (depth > DEEPEST) throw invalid(`${source} is nested more than ${DEEPEST} levels deep`);
    room -= typeof value === 'string' ? value.length + 1 : 1;
    if (room < 0) throw invalid(`${source} grows too large when its aliases are expanded`);
    if (typeof value === 'object' && value !== null) for (const each of Object.values(value)) visit(each, depth + 1);
  };
  visit(documents, 0);
  return documents;
}

/**
 * The documents in a text that starts like JSON: one in all, or one on each line.
 * @param exact leaves numbers as numbers, for text whose signatures are to be checked.
 */
export function parseJsonDocuments(text: string, source: string, exact: boolean): unknown[] {
  const spelled = (json: string, value: unknown): unknown =>
    exact || !MAYBE_LOSSY.test(json) ? value : JSON.parse(keepSpelling(json));
  const whole = tryJson(text);
  if (whole !== undefined) return [spelled(text, whole)];
  const lines = text.split(/\r\n?|\n/);
  if (tryJson(lines.find((line) => line.trim()) ?? '') === undefined) return [parseJson(text, source)];
  return lines.flatMap((line, index) =>
    line.trim() ? [spelled(line, parseJson(line, `${source}: line ${index + 1}`))] : [],
  );
}

/** Quoted keys mean that JSON was intended, so its error is the useful one. */
export function looksLikeJson(text: string): boolean {
  return /^[\s[]*\{\s*"/.test(text);
}

/** The documents in JSON, JSON Lines or YAML. */
export function parseDocuments(text: string, source: string): unknown[] {
  const isJson = looksLikeJson(text);
  return checkBulk(isJson ? parseJsonDocuments(text, source, false) : parseYaml(text, source), text.length, source);
}
