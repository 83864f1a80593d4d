import { LIMITS } from '../model/limits.js';
import type { Service } from '../model/service.js';
import { describeSkills } from './agent-card.js';
import { withoutBlanks, type Fields } from './imported.js';

/** What a running MCP server says of itself. */
export interface McpFacts {
  description?: string;
  version?: string;
  transport: 'stdio' | 'streamable-http';
  path?: string;
  tools: { name: string; description?: string }[];
}

function cutTo(most: number, text: string): string {
  return text.slice(0, most).toWellFormed();
}

/** Each tool becomes a skill, as in an agent card. What the operator wrote is kept, and what does not fit the limits is left out. */
export function withMcpFacts(service: Service, { description, version, transport, path, tools }: McpFacts): Fields {
  const named = tools.filter(({ name }) => `skill:${name}`.length <= LIMITS.tag && name.isWellFormed());
  const skills = named.map(({ name }) => `skill:${name}`);
  const told = {
    ...withoutBlanks({ transport, path, version: version && cutTo(LIMITS.name, version) }),
    ...describeSkills(named.map(({ name, description }) => ({ id: name, description: description?.trim() }))),
  };
  return {
    ...service,
    description: service.description || cutTo(LIMITS.description, description ?? ''),
    tags: [...new Set([...service.tags, 'protocol:mcp', ...skills])].slice(0, LIMITS.tags),
    metadata: { ...told, ...service.metadata },
  };
}
