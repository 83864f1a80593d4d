/** What is said beside an answer. */
import { plural, quote } from '../../util/text.js';
import { wordsFor, type CauseIn } from './cause.js';
import { allowCommand } from './hints.js';

interface Slip {
  typed: string;
  meant: string;
}

interface Silence {
  address: string;
  reason: string;
}

const NOTES = {
  'no-answer': ({ address, reason }: Silence) => `No answer from ${address} (${reason}).`,
  'cut-short': ({ address, reason }: Silence) => `The answer from ${address} is incomplete: ${reason}.`,
  'no-peer': () => "No peer was found, so no other host's services are known.",
  'catching-up': () => 'This node is still catching up with a peer, so the answer may be incomplete.',
  starting: () =>
    'This node is starting and has yet to catch up with its peers or check its own services, so the answer may be incomplete.',
  'cut-off': () => 'This node is cut off from its peers, so the answer may be stale. See why with: leyline peers',
  'clock-skew': () => "This host's clock differs from its peers' by over a minute, so the answer may be incomplete.",
  standby: () =>
    'Another node was running with this key first, and its services are not shown here. See: leyline status',
  'provider-skew': () =>
    "A provider's clock differs from this host's by over a minute, so the answer may be incomplete.",
  'provider-lost': () => 'This node has lost touch with a provider, so the answer may be incomplete.',
  'relay-lost': () =>
    'This node has lost the peer through which it reached a provider, so the answer may be incomplete.',
  'relay-skew': () =>
    "A provider is reached only through a peer whose clock differs from this host's, so the answer may be incomplete.",
  'late-renewal': () => "A service's renewal is late, so the answer may be incomplete.",
  readvertising: () => 'A provider is advertising its services again, so the answer may be incomplete.',
  'no-peers': () => 'This node has no peers. Give it one with "leyline serve --peer ADDR" or "leyline join TOKEN".',
  'peers-unreachable': () => 'This node cannot reach any of its peers; "leyline peers" says why.',
  'misspelt-tag': ({ typed, meant }: Slip) => `No service has the tag ${quote(typed)}. Did you mean ${quote(meant)}?`,
  'misspelt-name': ({ typed, meant }: Slip) =>
    `No service has ${quote(typed)} in its name. Did you mean ${quote(meant)}?`,
  'not-a-member': ({ peers }: { peers: string[] }) =>
    `Not trusted by ${peers.slice(0, 3).join(', ')}, so the rest of its fleet may not be shown. To become a member: leyline join TOKEN`,
  revoked: ({ fleet }: { fleet: string }) => `This key was revoked from ${fleet}, and can no longer read it.`,
  expired: ({ fleet }: { fleet: string }) =>
    `The membership of ${fleet} has ended. Get a new token, and run: leyline join TOKEN`,
  'rotated-elsewhere': () => 'This key was rotated, so peers no longer accept it. See what to do with: leyline status',
  'one-not-allowed': ({ key }: { key: string }) =>
    `Seen but not allowed: 1 provider. Allow it with: ${allowCommand(key)}`,
  'some-not-allowed': ({ count, isNode }: { count: number; isNode: boolean }) =>
    `Seen but not allowed: ${plural(count, 'provider')}. See them with: leyline ${isNode ? 'trust pending' : 'discover --explain'}`,
  'some-hidden': ({ reasons }: { reasons: string[] }) =>
    `Some services may be hidden (${reasons.join(', ')}). Add --explain to see which.`,
  'try-explain': () => 'Add --explain to see what is hidden.',
  'explained-without-node': () =>
    "With no node running, services that are drained, failing, out of scope or lost are not known. A fleet's running node can list those.",
  'part-of-name': ({ typed, meant }: Slip) =>
    `No service has the whole name ${quote(typed)}, though it is part of ${quote(meant)}.`,
  'no-url': () => 'It is registered with no URL. On its node, register it with --url or --port.',
  'only-exposed': () => 'It has no URL for this host, but is exposed. Call it with: leyline connect NAME',
  'url-elsewhere': ({ url }: { url: string }) =>
    `Its URL, ${quote(url)}, works only on its own host. There, register it with --port, or with an address that others can reach.`,
  'no-endpoint': ({ count }: { count: number }) =>
    `Left out ${plural(count, 'service')} with no URL whose host and port work from this host.`,
};

export type Note = CauseIn<typeof NOTES>;

export function noteText(note: Note): string {
  return wordsFor(NOTES, note);
}
