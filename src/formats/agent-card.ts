import { LIMITS } from '../model/limits.js';
import { isObject } from '../util/schema.js';
import { objectsIn, otherKeys, withoutBlanks, type Fields, type Imported } from './imported.js';

/** Real cards leave out required fields, so one of these beside a `url` marks a card that has no skills. */
const MARKS = ['protocolVersion', 'defaultInputModes', 'preferredTransport'];
const CARRIED = [
  'name',
  'description',
  'version',
  'url',
  'supportedInterfaces',
  'skills',
  'protocolVersion',
  'preferredTransport',
];
/** These leave a descriptor room for the card's other fields, and for what the command line adds. */
const MOST_SKILLS = 40;
const SKILL_BYTES = LIMITS.descriptorBytes / 2;

const isObjectList = (value: unknown): boolean => Array.isArray(value) && value.every(isObject);

export function isAgentCard(document: Fields): boolean {
  if (isObjectList(document.skills) || isObjectList(document.supportedInterfaces)) return true;
  return 'url' in document && (isObject(document.capabilities) || MARKS.some((mark) => mark in document));
}

function idOf({ id }: Fields): string | undefined {
  return typeof id === 'string' || typeof id === 'number' ? String(id) : undefined;
}

/** Each skill's name and description under `skill.ID`, where a search by text finds them. */
export function describeSkills(skills: Fields[], dropped: string[] = []): Fields {
  const described: Fields = {};
  let room = SKILL_BYTES;
  for (const [index, skill] of skills.entries()) {
    const key = `skill.${idOf(skill) ?? index + 1}`;
    const text = [skill.name, skill.description].filter((each) => each && typeof each === 'string').join(': ');
    const kept = text.slice(0, LIMITS.metadataValue).toWellFormed();
    room -= Buffer.byteLength(JSON.stringify([key, kept]));
    if (index >= MOST_SKILLS || room < 0) {
      dropped.push(`the names and descriptions of the last ${skills.length - index} skills`);
      break;
    }
    if (kept.length < text.length) dropped.push(`the end of skills[${index}].description`);
    if (kept) described[key] = kept;
  }
  return described;
}

/** An A2A agent card. Its endpoint is the first of `supportedInterfaces` in 1.0, and `url` before that. */
export function fromAgentCard(card: Fields): Imported {
  const [preferred, ...others] = objectsIn(card.supportedInterfaces);
  const skills = objectsIn(card.skills);
  const tags = skills.flatMap((skill) => [idOf(skill) ? `skill:${idOf(skill)}` : [], skill.tags ?? []].flat());
  const dropped = [
    ...otherKeys(card, CARRIED),
    ...new Set(skills.flatMap((skill) => otherKeys(skill, ['id', 'name', 'description', 'tags'], 'skills[].'))),
    ...others.map((_, index) => `supportedInterfaces[${index + 1}]`),
  ];
  const metadata = withoutBlanks({
    url: preferred?.url ?? card.url,
    version: card.version,
    transport: preferred?.protocolBinding ?? card.preferredTransport,
    protocolVersion: preferred?.protocolVersion ?? card.protocolVersion,
    tenant: preferred?.tenant,
    ...describeSkills(skills, dropped),
  });
  const { name, description } = card;
  return { service: { name, description, tags: [...new Set(['protocol:a2a', ...tags])], metadata }, dropped };
}
