import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import type { Check } from '../../../model/check.js';
import { parseHostPort, type HostPort } from '../../../util/address.js';
import { lookupUntil } from '../../../system/name-lookup.js';
import { tlsOptions } from './tls.js';

/** For TCP and gRPC. Saying how to treat the certificate implies TLS. */
export function usesTls({ tls, ca, insecure, sni }: Check): boolean {
  return tls ?? Boolean(ca || insecure || sni);
}

/** Resolves once connected. The socket is destroyed when the signal fires. */
export async function openSocket(
  { host, port }: HostPort,
  check: Check,
  signal: AbortSignal,
  ALPNProtocols?: string[],
): Promise<Socket> {
  const options = { host, port, lookup: lookupUntil(signal) };
  const secure = usesTls(check) && { servername: isIP(host) ? undefined : host, ...(await tlsOptions(check)) };
  const tls = secure && (await import('node:tls'));
  signal.throwIfAborted();
  const socket = tls ? tls.connect({ ...options, ...secure, ALPNProtocols }) : connect(options);
  signal.addEventListener('abort', () => socket.destroy());
  await once(socket, secure ? 'secureConnect' : 'connect', { signal });
  return socket;
}

export async function probeTcp(check: Check, signal: AbortSignal): Promise<void> {
  (await openSocket(parseHostPort(check.tcp!)!, check, signal)).destroy();
}
