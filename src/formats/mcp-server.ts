import { objectsIn, otherKeys, withoutBlanks, type Fields, type Imported } from './imported.js';

export function isMcpServer(document: Fields): boolean {
  const { $schema } = document;
  return (
    (typeof $schema === 'string' && $schema.includes('modelcontextprotocol')) ||
    ['remotes', 'packages', 'repository'].some((mark) => mark in document)
  );
}

/** An MCP `server.json`. A server that is only a package has no endpoint. */
export function fromMcpServer(server: Fields): Imported {
  const [remote, ...others] = objectsIn(server.remotes);
  return {
    service: {
      name: server.name,
      description: server.description,
      tags: ['protocol:mcp'],
      metadata: withoutBlanks({
        url: remote?.url,
        transport: remote?.type,
        version: server.version,
        title: server.title,
      }),
    },
    dropped: [
      ...otherKeys(server, ['$schema', 'name', 'description', 'version', 'title', 'remotes']),
      ...otherKeys(remote ?? {}, ['type', 'url'], 'remotes[0].'),
      ...others.map((_, index) => `remotes[${index + 1}]`),
    ],
  };
}
