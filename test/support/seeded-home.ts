// Homes with a long history, written straight to disk in storage format 1.
import { createHash } from 'node:crypto';
import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Home } from './cli.js';

/** @param changes each `[table, key, value]`. */
export function seededHome(signer, changes, trustList = []) {
  const home = new Home();
  const body = JSON.stringify([true, changes]);
  const sum = createHash('sha256').update(body).digest('hex').slice(0, 16);
  mkdirSync(join(home.path, 'state'), { recursive: true, mode: 0o700 });
  const write = (name, text) => writeFileSync(join(home.path, name), text, { mode: 0o600 });
  write('identity.json', JSON.stringify({ publicKey: signer.key, privateKey: signer.privateKey }));
  write('trust.json', JSON.stringify(trustList));
  write('state/journal', `{"leyline":"state","format":1}\n${sum} ${body}\n`);
  return home;
}

/** The change that stores a certificate. */
export function certified(issuer, member, terms) {
  const certificate = { kind: 'certificate', issuer: issuer.key, member: member.key, name: 'm', issuedAt: 1, ...terms };
  return ['credentials', `certificate/${issuer.key}/${member.key}`, issuer.sign(certificate)];
}

export const journalSize = (home) => statSync(join(home.path, 'state/journal')).size;
