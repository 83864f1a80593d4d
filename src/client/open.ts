/** Opens what a command works on when it does not go through a running node. */
import { loadSettings } from '../home/config.js';
import { Identity } from '../model/keys.js';
import type { Settings } from '../model/settings.js';
import { Client } from '../node/client.js';
import { adoptPass, faultOfPass } from '../node/fleet/passes.js';
import { Home, type Access } from '../node/home.js';
import { decodePass } from '../trust/pass.js';
import { silent } from '../util/log.js';
import { identityFromEnvironment } from './identity.js';
import { Keeper } from './keeper.js';
import type { Target } from './target.js';

function settingsOf({ config, env, peers, mdns }: Target, home: string | undefined): Promise<Settings> {
  return loadSettings({ home, config, env, flags: { peers, mdns } });
}

export async function openHome(target: Target, access: Access): Promise<Home> {
  const { paths, env } = target;
  const settings = await settingsOf(target, paths.home);
  return Home.open({ paths, settings, access, log: silent, identity: identityFromEnvironment(env) });
}

/** A pass stands in for the whole home, so a job gets the same answer on any host. */
async function openPass(target: Target, text: string): Promise<Home> {
  const pass = decodePass(text);
  const settings = await settingsOf(target, undefined);
  const home = await Home.open({ settings, access: 'read', log: silent, identity: new Identity(pass.key) });
  await adoptPass(home, pass);
  const fault = faultOfPass(home.trust);
  if (fault) throw fault;
  return home;
}

/** A client holds no lock, so any number can run beside each other and beside other commands. */
export async function startClient(target: Target, role: 'ask' | 'follow'): Promise<Client> {
  const pass = target.env.LEYLINE_PASS;
  const home = await (pass ? openPass(target, pass) : openHome(target, 'read'));
  const sought = await home.trustList.allowForThisRun(target.trust ?? []);
  const options = { sought, needsPeer: Boolean(target.peers?.length) };
  if (pass) return Client.start(home, role, { ...options, whyEnded: () => faultOfPass(home.trust) });
  const keeper = new Keeper(home, target.paths);
  return Client.start(home, role, { ...options, remember: (running) => keeper.finish(running) });
}
