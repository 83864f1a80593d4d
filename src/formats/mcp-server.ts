import { isObject } from '../util/schema.js';
import { quote } from '../util/text.js';
import { objectsIn, otherKeys, withoutBlanks, type Fields, type Imported } from './imported.js';

export function isMcpServer(document: Fields): boolean {
  const { $schema } = document;
  return (
    (isObject(document.server) && !('name' in document)) ||
    (typeof $schema === 'string' && $schema.includes('modelcontextprotocol')) ||
    ['remotes', 'packages', 'repository'].some((mark) => mark in document)
  );
}

/** Each client fills in a URL such as `https://{region}.example.com` for itself. */
const isTemplate = ({ url }: Fields): boolean => typeof url === 'string' && /\{[^{}]*\}/.test(url);

/** An MCP `server.json`, bare or as the registry wraps it. A server that is only a package has no endpoint. */
export function fromMcpServer(document: Fields): Imported {
  const server = isObject(document.server) ? document.server : document;
  const remotes = objectsIn(server.remotes);
  const remote = remotes.find((each) => !isTemplate(each));
  const template = remote ? undefined : (remotes[0]?.url as string | undefined);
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
      ...otherKeys(remote ?? {}, ['type', 'url'], 'remotes[].'),
      ...remotes.flatMap((each, index) => (each === remote ? [] : `remotes[${index}]`)),
    ],
    note: template && `its url ${quote(template)} is a template, and is unusable until filled in; give one with --url`,
    variant: server.version,
  };
}
