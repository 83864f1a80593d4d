import { existsSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import type { ConnectionOptions, SecureContext } from 'node:tls';
import type { Check } from '../../../model/check.js';

/** Where Debian, Red Hat, SUSE, and Alpine or macOS keep the system's certificates. Node ignores them. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const MOST_CONTEXTS = 64;

/** Parsing a bundle takes tens of milliseconds, so each is kept until its files change. */
const contexts = new Map<string, SecureContext>();

function systemFiles(): string[] {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const files = [SSL_CERT_FILE || SYSTEM_BUNDLES.find(existsSync), NODE_EXTRA_CA_CERTS];
  return files.filter((file) => file !== undefined).filter(existsSync);
}

/** Trusts only `ca` if that is given, and otherwise the system's certificates and Node's own. */
async function contextFor(ca: string | undefined): Promise<SecureContext> {
  const { createSecureContext, rootCertificates } = await import('node:tls');
  const files = ca ? [ca] : systemFiles();
  const key = JSON.stringify([ca, files, await Promise.all(files.map(async (file) => (await stat(file)).ctimeMs))]);
  if (contexts.has(key)) return contexts.get(key)!;
  const texts = await Promise.all(files.map((file) => readFile(file, 'latin1')));
  if (ca && !texts[0]!.includes('CERTIFICATE-----')) throw new Error(`${ca} holds no certificate in PEM form`);
  if (contexts.size >= MOST_CONTEXTS) contexts.clear();
  // Another check may have made it meanwhile.
  const context = contexts.get(key) ?? createSecureContext({ ca: ca ? texts : [...rootCertificates, ...texts] });
  contexts.set(key, context);
  return context;
}

export async function tlsOptions({ ca, insecure, sni }: Check): Promise<ConnectionOptions> {
  const trust = insecure ? { rejectUnauthorized: false } : { secureContext: await contextFor(ca) };
  return sni ? { ...trust, servername: sni } : trust;
}
