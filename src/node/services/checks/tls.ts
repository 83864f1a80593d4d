import { readFile, stat } from 'node:fs/promises';
import type { ConnectionOptions, SecureContext } from 'node:tls';
import type { Check } from '../../../model/check.js';

const MOST_CONTEXTS = 64;

/** Parsing a bundle takes tens of milliseconds, so each is kept until its file changes. */
const contexts = new Map<string, SecureContext>();

/** Trusts only `ca` if that is given, and otherwise the system's certificates and Node's own. */
async function contextFor(ca: string | undefined): Promise<SecureContext> {
  const { createSecureContext, getCACertificates } = await import('node:tls');
  const key = ca ? JSON.stringify([ca, (await stat(ca)).ctimeMs]) : 'system';
  if (contexts.has(key)) return contexts.get(key)!;
  const text = ca ? await readFile(ca, 'latin1') : undefined;
  if (text?.includes('CERTIFICATE-----') === false) throw new Error(`${ca} holds no certificate in PEM form`);
  if (contexts.size >= MOST_CONTEXTS) contexts.clear();
  return contexts.getOrInsertComputed(key, () =>
    createSecureContext({ ca: text ?? [...getCACertificates('default'), ...getCACertificates('system')] }),
  );
}

export async function tlsOptions({ ca, insecure, sni }: Check): Promise<ConnectionOptions> {
  const trust = insecure ? { rejectUnauthorized: false } : { secureContext: await contextFor(ca) };
  return sni ? { ...trust, servername: sni } : trust;
}
