/** Files that people mistake for service files. Each is refused by name, with what to do instead. */
import { invalid } from '../util/errors.js';
import { isObject } from '../util/schema.js';
import type { Fields } from './imported.js';

const COMMENT = /^\s*(#|\/\/|\/\*|\*|$)/;
/** `name = …` or `block "label" {`, neither of which starts a YAML mapping. */
const HCL_START = /^\s*[\w-]+\s*(=|("[^"]*"\s*)*\{)/;
const HCL_BLOCK = /^[ \t]*(services?|checks?|job)[ \t]*("[^"\n]*"[ \t]*)?(=[ \t]*)?[{[]/im;
const CONSUL_SETTINGS = [
  'datacenter',
  'data_dir',
  'retry_join',
  'bind_addr',
  'client_addr',
  'encrypt',
  'node_name',
  'acl',
];
const HEAD_CHARACTERS = 65_536;

export function refuseHcl(text: string, source: string): void {
  const head = text.slice(0, HEAD_CHARACTERS);
  const first = head.split(/\r\n?|\n/).find((line) => !COMMENT.test(line)) ?? '';
  if (HCL_START.test(first) && HCL_BLOCK.test(head))
    throw invalid(
      `${source} is HCL, which leyline does not read`,
      'Write the same fields as JSON, which Consul reads too: {"service": {"name": "web", "port": 8080}}',
    );
}

/** Whether a value maps names to objects, one of which has one of these keys. */
function mapsNamesTo(value: unknown, keys: string[]): boolean {
  return isObject(value) && Object.values(value).some((each) => isObject(each) && keys.some((key) => key in each));
}

export function refuseForeign(document: Fields, source: string): void {
  if (isObject(document.mcpServers) || mapsNamesTo(document.servers, ['command', 'url']))
    throw invalid(
      `${source} is an MCP client's configuration (mcpServers), which lists no services`,
      "Give a server's own server.json, or register it: leyline register --name NAME --tag protocol:mcp --url URL",
    );
  const { services } = document;
  if (mapsNamesTo(services, ['image', 'build', 'ports', 'extends']) && typeof (services as Fields).name !== 'string')
    throw invalid(
      `${source} is a Docker Compose file, which leyline does not read`,
      'Register each published port: leyline register --name NAME --port PORT',
    );
  const hasAny = (keys: string[]): boolean => keys.some((key) => key in document);
  if (hasAny(CONSUL_SETTINGS) && !hasAny(['name', 'service', 'services']))
    throw invalid(
      `${source} holds a Consul agent's settings, and no service`,
      'Move it out of the directory, or name a service file.',
    );
  if ('apiVersion' in document && 'kind' in document)
    throw invalid(
      `${source} is a Kubernetes manifest, which leyline does not read`,
      'Register each service: leyline register --name NAME --url URL',
    );
}
