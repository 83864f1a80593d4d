/** A service's URL: where to call it. */
import * as v from 'valibot';
import { formatHostPort, parseHostPort } from '../util/address.js';
import { parsed, words } from '../util/schema.js';
import { quote } from '../util/text.js';
import { LIMITS } from './limits.js';

const URL_FORMS = 'a URL such as http://10.0.0.5:8080, or HOST:PORT';
export const DEFAULT_SCHEME = 'http';
/** RFC 3986, section 3.1, less the endings that can only be slips. */
const SCHEME = /^[a-z]([a-z0-9+.-]{0,30}[a-z0-9])?$/;

/** Schemes may nest, as in `jdbc:postgresql://`. */
const WITH_AUTHORITY = /^(?:[a-z][a-z0-9+.-]*:)*?([a-z][a-z0-9+.-]*):\/\/(?:[^/?#]*@)?([^/?#]*)/i;
/** Such as `unix:/run/a.sock` or `sip:desk@example.org`. A digit after the colon is a mistyped port. */
const WITHOUT_AUTHORITY = /^[a-z][a-z0-9+-]*:[^\d:]/i;
const WEB = /^(https?|wss?):/i;

export function isServiceUrl(url: string): boolean {
  if (/[\s\p{Cc}]/u.test(url)) return false;
  if (parseHostPort(url)) return true;
  const [, scheme, hosts] = WITH_AUTHORITY.exec(url) ?? [];
  if (hosts === undefined) return WITHOUT_AUTHORITY.test(url) && !WEB.test(url);
  // Database clients take several hosts. Braces are a template that nobody filled in.
  return hosts.split(',').every((host) => !/[{}]/.test(host) && URL.canParse(`${scheme}://${host}`));
}

export function urlAt(scheme: string, host: string, port: number): string {
  return `${scheme}://${formatHostPort({ host, port })}`;
}

function parsePort(text: string): number | undefined {
  const port = /^\d{1,5}$/.test(text) ? Number(text) : 0;
  return port > 0 && port <= 65_535 ? port : undefined;
}

/** The fields by which a service says where it is. */
export const urlFields = {
  url: v.optional(words(LIMITS.metadataValue)),
  port: v.optional(parsed(parsePort, 'a port from 1 to 65535')),
  scheme: v.optional(parsed((text) => SCHEME.exec(text.toLowerCase())?.[0], 'a scheme such as https')),
};

interface UrlInput {
  url?: string;
  port?: number;
  scheme?: string;
  metadata?: Record<string, unknown>;
}

/** What is wrong with those fields taken together, and in which of them. */
export function urlFault({ url, port, scheme, metadata }: UrlInput): { key: string; message: string } | undefined {
  const given = url ?? metadata?.url;
  if (scheme && !port) return { key: 'scheme', message: 'needs a port' };
  if (given === undefined) return undefined;
  if (port) return { key: 'port', message: 'cannot be given with a url' };
  if (metadata?.url !== undefined && metadata.url !== given)
    return { key: 'metadata', message: '"url" differs from the url field; give one of them' };
  if (typeof given === 'string' && isServiceUrl(given)) return undefined;
  return { key: 'url', message: `${typeof given === 'string' ? `${quote(given)} is not` : 'must be'} ${URL_FORMS}` };
}
