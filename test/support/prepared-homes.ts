import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Home, freePort } from './cli.js';
import { Signer } from './signer.js';

/** Homes with keys, each of which allows all the others and any `alsoAllowed`. */
export async function preparedHomes(count, alsoAllowed = []) {
  const homes = Array.from({ length: count }, () => Object.assign(new Home(), new Signer()));
  const trust = JSON.stringify([...homes, ...alsoAllowed].map(({ key }) => ({ publicKey: key, action: 'allow' })));
  for (const home of homes) {
    mkdirSync(home.path, { mode: 0o700 });
    writeFileSync(
      join(home.path, 'identity.json'),
      JSON.stringify({ privateKey: home.privateKey, publicKey: home.key }),
    );
    writeFileSync(join(home.path, 'trust.json'), trust);
    home.listen = `127.0.0.1:${await freePort()}`;
  }
  return homes;
}
