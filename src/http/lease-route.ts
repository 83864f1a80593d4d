import * as v from 'valibot';
import { Id, Time } from '../model/fields.js';
import { LIMITS } from '../model/limits.js';
import { prepareExposed } from '../node/calls/prepare.js';
import { screenForApp } from '../operations/app-limits.js';
import { readServices } from '../operations/services.js';
import { fields, read, text } from '../util/schema.js';
import { untilGone, type Exchange } from './exchange.js';
import { bodyLimit, readJson } from './requests.js';

const FormerSchema = fields({
  id: v.optional(Id),
  drained: v.optional(text(LIMITS.name)),
  drainedAt: v.optional(v.pipe(v.string(), v.transform(Number), Time)),
});

/**
 * Advertises a service for as long as the connection stays open. The node saves nothing of it, so each line of the
 * answer says what the command is to give back, as parameters, if it has to ask another run, or is null once the
 * service has been unregistered.
 */
export async function holdLease(exchange: Exchange): Promise<void> {
  const { backend, request, response, search, byApp } = exchange;
  const former = read(FormerSchema, Object.fromEntries(new URLSearchParams(search)), 'the lease');
  const body = await readJson(request, bodyLimit(exchange));
  if (byApp) screenForApp('register', {}, [body]);
  const given = await readServices([body], undefined);
  const services = await prepareExposed(given, (await backend.node()).home.trust);
  await backend.hold(async (node) => {
    const { registrar } = node.home;
    const registration = (await registrar.register(services, { save: false, former, byApp })).registrations[0]!;
    if (response.destroyed) return registrar.release(registration);
    response.on('close', () => registrar.release(registration));
    backend.stopping.addEventListener('abort', () => response.end(), { signal: untilGone(response) });
    const tell = (): void => {
      const { id, drained, drainedAt } = registration;
      const state = registrar.byId.has(id) ? { id, drained, drainedAt } : null;
      if (!response.writableEnded && !response.destroyed) response.write(`${JSON.stringify(state)}\n`);
    };
    registration.onChange = tell;
    tell();
  });
}
