import { objectsIn, otherKeys, withoutBlanks, type Fields, type Imported } from './imported.js';

/** Real cards leave out required fields, so any one of these marks a card. */
const MARKS = [
  'skills',
  'supportedInterfaces',
  'capabilities',
  'protocolVersion',
  'defaultInputModes',
  'preferredTransport',
];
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

export function isAgentCard(document: Fields): boolean {
  return MARKS.some((mark) => mark in document);
}

/** An A2A agent card. Its endpoint is the first of `supportedInterfaces` in 1.0, and `url` before that. */
export function fromAgentCard(card: Fields): Imported {
  const [preferred, ...others] = objectsIn(card.supportedInterfaces);
  const skills = objectsIn(card.skills);
  const tags = skills.flatMap(({ id, tags }) =>
    [typeof id === 'string' || typeof id === 'number' ? `skill:${id}` : [], tags ?? []].flat(),
  );
  return {
    service: {
      name: card.name,
      description: card.description,
      tags: [...new Set(['protocol:a2a', ...tags])],
      metadata: withoutBlanks({
        url: preferred?.url ?? card.url,
        version: card.version,
        transport: preferred?.protocolBinding ?? card.preferredTransport,
        protocolVersion: preferred?.protocolVersion ?? card.protocolVersion,
      }),
    },
    dropped: [
      ...otherKeys(card, CARRIED),
      ...new Set(skills.flatMap((skill) => otherKeys(skill, ['id', 'tags'], 'skills[].'))),
      ...others.map((_, index) => `supportedInterfaces[${index + 1}]`),
    ],
  };
}
