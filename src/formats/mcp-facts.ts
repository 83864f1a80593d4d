import { LIMITS } from '../model/limits.js';
import type { Service } from '../model/service.js';
import { withoutBlanks, type Fields } from './imported.js';

/** What a running MCP server says of itself. */
export interface McpFacts {
  description?: string;
  version?: string;
  transport: 'stdio' | 'streamable-http';
  path?: string;
  tools: { name: string; description?: string }[];
}

function within(most: number, text: string): string {
  return text.slice(0, most).toWellFormed();
}

/** Each tool becomes a `skill:` tag. What the operator wrote is kept, and what does not fit the limits is left out. */
export function withMcpFacts(service: Service, { description, version, transport, path, tools }: McpFacts): Fields {
  const skills = tools
    .map(({ name }) => `skill:${name}`)
    .filter((tag) => tag.length <= LIMITS.tag && tag.isWellFormed());
  const about = tools.map(({ name, description }) => [name, description?.trim()].filter(Boolean).join(': '));
  const told = withoutBlanks({
    transport,
    path,
    version: version && within(LIMITS.name, version),
    skills: within(LIMITS.metadataValue, about.join('\n')),
  });
  return {
    ...service,
    description: service.description || within(LIMITS.description, description ?? ''),
    tags: [...new Set([...service.tags, 'protocol:mcp', ...skills])].slice(0, LIMITS.tags),
    metadata: { ...told, ...service.metadata },
  };
}
