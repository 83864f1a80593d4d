import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Exposure } from '../../model/exposure.js';
import type { Origin, Tunnels } from '../../net/tunnels.js';
import { lookupUntil } from '../../system/name-lookup.js';
import { Reaper } from '../../system/reaper.js';
import type { Trust } from '../../trust/trust.js';
import { admits } from '../../trust/who.js';
import type { Call } from '../../tunnel/call.js';
import { CallError, type Reason } from '../../tunnel/errors.js';
import { SOCKET_OPTIONS, cut, join } from '../../tunnel/join.js';
import { CALL_LIMITS } from '../../tunnel/limits.js';
import { parseHostPort } from '../../util/address.js';
import { SECOND } from '../../util/duration.js';
import { codeOf, messageOf } from '../../util/errors.js';
import type { Details, Log } from '../../util/log.js';
import type { Registration } from '../services/registrations.js';
import type { Registrar } from '../services/registrar.js';
import { Command } from './command.js';
import { ConnectionLog } from './connection-log.js';
import { proxyHeader } from './proxy-protocol.js';

const BACKEND_DEADLINE = 3 * SECOND;

/** Counts something for each caller and for all, against a limit on each. */
class Quota {
  total = 0;
  readonly #byCaller = new Map<string, number>();

  constructor(
    private readonly mostForOne: number,
    private readonly most: number,
  ) {}

  hasRoomFor(key: string): boolean {
    return this.total < this.most && (this.#byCaller.get(key) ?? 0) < this.mostForOne;
  }

  add(key: string, change: 1 | -1): void {
    const count = (this.#byCaller.get(key) ?? 0) + change;
    this.total += change;
    if (count > 0) this.#byCaller.set(key, count);
    else this.#byCaller.delete(key);
  }
}

interface Served {
  call: Call;
  origin: Origin;
  registration: Registration;
  backend?: Duplex;
}

function closed(stream: Duplex): Promise<unknown> {
  return new Promise((resolve) => (stream.closed ? resolve(undefined) : stream.once('close', resolve)));
}

/** A call may be over while its last bytes still wait for a backend that does not read. */
function cutBoth({ call, backend }: Served, reason: Reason): void {
  call.destroy(new CallError(reason));
  if (backend) cut(backend, call.errored);
}

async function dialBackend({ tcp, proxyProtocol }: Exposure, origin: Origin): Promise<Socket> {
  const address = parseHostPort(tcp!)!;
  const lookup = isIP(address.host) ? undefined : lookupUntil(AbortSignal.timeout(BACKEND_DEADLINE));
  const socket = connect({ ...address, ...SOCKET_OPTIONS, lookup });
  const timer = setTimeout(() => socket.destroy(new Error('timed out')), BACKEND_DEADLINE);
  await once(socket, 'connect').finally(() => clearTimeout(timer));
  if (proxyProtocol) socket.write(proxyHeader(origin, address.port));
  return socket;
}

/** Takes calls for this node's own services. What a call reaches comes from the registration, never from the caller. */
export class Provider {
  readonly connections = new Quota(CALL_LIMITS.callerConnections, CALL_LIMITS.connections);
  readonly commands = new Quota(CALL_LIMITS.callerCommands, CALL_LIMITS.commands);
  readonly outcomes = { accepted: 0, 'not-allowed': 0, 'not-exposed': 0, unavailable: 0, busy: 0, 'backend-down': 0 };
  /** Each with a promise of its end, by when its backend has closed. */
  readonly #served = new Map<Served, Promise<void>>();
  readonly #reaper = new Reaper();
  readonly #log: ConnectionLog;
  readonly #inTurn = pLimit(1);
  #isReviewDue = false;
  #isStopped = false;

  constructor(
    private readonly registrar: Registrar,
    private readonly trust: Trust,
    log: Log,
  ) {
    this.#log = new ConnectionLog(log);
    trust.on('change', () => this.#reviewSoon());
    registrar.on('change', () => this.#reviewSoon());
  }

  answerOn(tunnels: Tunnels): void {
    tunnels.answer = (call, serviceId, origin) => this.answer(call, serviceId, origin);
    tunnels.on('untrusted', (key) => {
      this.outcomes['not-allowed']++;
      // A message of its own, so that strangers cannot crowd members' refusals out of the log.
      this.#log.note('warn', 'call from an untrusted key', { caller: key, reason: this.trust.distrustOf(key) });
    });
  }

  answer(call: Call, serviceId: string, origin: Origin): void {
    if (this.#isStopped) return void call.destroy(new CallError('stopping'));
    const registration = this.registrar.byId.get(serviceId);
    if (!registration) return this.#refuse({ call, origin }, 'not-exposed');
    const served = { call, origin, registration };
    const refusal = this.#whyNot(registration, origin.key);
    if (refusal) return this.#refuse(served, refusal);
    const { expose } = registration.service;
    const quotas = expose!.cmd ? [this.connections, this.commands] : [this.connections];
    if (!quotas.every((quota) => quota.hasRoomFor(origin.key))) return this.#refuse(served, 'busy');

    for (const quota of quotas) quota.add(origin.key, 1);
    const ended = this.#serve(served, expose!).finally(() => {
      for (const quota of quotas) quota.add(origin.key, -1);
      this.#served.delete(served);
    });
    this.#served.set(served, ended);
  }

  /** Cuts every connection, and resolves once their commands have ended. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const served of this.#served.keys()) cutBoth(served, 'stopping');
    await Promise.all(this.#served.values());
    this.#reaper.close();
    this.#log.flush();
  }

  #whyNot(registration: Registration, key: string): (keyof Provider['outcomes'] & Reason) | undefined {
    if (!registration.service.expose) return 'not-exposed';
    if (!this.#allows(registration, key)) return 'not-allowed';
    return this.registrar.stateOf(registration) === 'advertised' ? undefined : 'unavailable';
  }

  #allows({ service }: Registration, key: string): boolean {
    return admits(this.trust, service.allow ?? [], key);
  }

  async #serve(served: Served, exposure: Exposure): Promise<void> {
    const { call, origin } = served;
    let backend: Duplex;
    try {
      backend = await (exposure.cmd ? this.#startCommand(exposure.cmd, served) : dialBackend(exposure, origin));
    } catch (error) {
      if (!call.destroyed) this.#refuse(served, 'backend-down', messageOf(error) || codeOf(error));
      return;
    }
    served.backend = backend;
    if (!call.destroyed) call.accept();
    join(call, backend);
    this.outcomes.accepted++;
    this.#log.note('info', 'called', this.#about(served));
    await Promise.all([closed(call), closed(backend)]);
    if (backend instanceof Command && backend.failure && call.errored === backend.errored)
      this.#log.note('warn', 'exposed command failed', { ...this.#about(served), detail: backend.failure });
  }

  /** Starting a process holds up the node for some milliseconds, so each gets a turn of its own. */
  #startCommand(command: string, { call, origin }: Served): Promise<Command> {
    return this.#inTurn(async () => {
      await nextTurn();
      if (call.destroyed) throw new Error('the connection has ended');
      return Command.start(command, origin.key, this.#reaper);
    });
  }

  #refuse(
    served: Pick<Served, 'call' | 'origin'> & Partial<Served>,
    reason: keyof Provider['outcomes'] & Reason,
    detail?: string,
  ): void {
    this.outcomes[reason]++;
    this.#log.note('warn', 'call refused', { ...this.#about(served), reason, detail });
    served.call.destroy(new CallError(reason));
  }

  #about({ origin: { key }, registration }: Pick<Served, 'origin'> & Partial<Served>): Details {
    return { service: registration?.service.name, caller: key, label: this.trust.labelOf(key) };
  }

  /** Once for any number of changes that are made together. */
  #reviewSoon(): void {
    if (this.#isReviewDue || this.#served.size === 0) return;
    this.#isReviewDue = true;
    queueMicrotask(() => {
      this.#isReviewDue = false;
      for (const served of this.#served.keys()) this.#review(served);
    });
  }

  /** A service that was not saved ends with its program, whose last answers may still be on their way. */
  #review(served: Served): void {
    const { origin, registration } = served;
    const isGone = registration.saved && this.registrar.byId.get(registration.id) !== registration;
    if (served.backend?.destroyed || (!isGone && this.#allows(registration, origin.key))) return;
    const reason = isGone || !registration.service.expose ? 'not-exposed' : 'not-allowed';
    this.#log.note('warn', 'call cut', { ...this.#about(served), reason });
    cutBoth(served, reason);
  }
}
