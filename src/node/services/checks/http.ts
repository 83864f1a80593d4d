import type { IncomingMessage } from 'node:http';
import type { Check } from '../../../model/check.js';
import { lookupUntil } from '../../../system/name-lookup.js';
import { tlsOptions } from './tls.js';

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
/** These repeat the request as it was, and the others turn it into a GET: RFC 9110, section 15.4. */
const KEEP_METHOD = [307, 308];

async function send(url: URL, check: Check, signal: AbortSignal): Promise<IncomingMessage> {
  const { method, body } = check;
  const isSecure = url.protocol === 'https:';
  const { request } = isSecure ? await import('node:https') : await import('node:http');
  const headers = { ...check.headers, ...(body !== undefined && { 'content-length': Buffer.byteLength(body) }) };
  const options = { method, headers, signal, agent: false, lookup: lookupUntil(signal) };
  const tls = isSecure && (await tlsOptions(check));
  const response = await new Promise<IncomingMessage>((resolve, reject) =>
    request(url, { ...options, ...tls }, resolve)
      .on('error', reject)
      .end(body),
  );
  return response.destroy();
}

/** The request to make next. Headers can hold secrets, so they go to no other host. */
function redirected(check: Check, status: number, staysOnHost: boolean): Check {
  const next = staysOnHost ? check : { ...check, headers: undefined, sni: undefined };
  return KEEP_METHOD.includes(status) || check.method === 'HEAD' ? next : { ...next, method: 'GET', body: undefined };
}

/** By default a redirect passes: it shows that the service answers, and could lead anywhere. */
export async function probeHttp(first: Check, signal: AbortSignal): Promise<void> {
  let url = new URL(first.http!);
  let check = first;
  const { redirects = 'pass' } = first;
  for (let followed = 0; followed <= MOST_REDIRECTS; followed++) {
    const { statusCode: status = 0, headers } = await send(url, check, signal);
    if (status >= 200 && status < (redirects === 'pass' ? 400 : 300)) return;
    if (redirects === 'fail' || !REDIRECTS.includes(status) || !headers.location) throw new Error(`HTTP ${status}`);
    const next = new URL(headers.location, url);
    const isDowngrade = url.protocol === 'https:' && next.protocol !== 'https:';
    check = redirected(check, status, next.hostname === url.hostname && !isDowngrade);
    url = next;
  }
  throw new Error(`more than ${MOST_REDIRECTS} redirects`);
}
