import { Option, type Command } from 'commander';
import { call } from '../../client/call.js';
import type { Delivery } from '../../node/delivery.js';
import type { Deed } from '../../operations/fleet.js';
import { splitList } from '../../util/arguments.js';
import { repeatable, subcommand, type Session } from '../command.js';
import { deliveryNotes } from '../output/describe.js';

const MOST_NAMED = 5;

const DEEDS: Record<string, string> = {
  certificate: 'invited',
  reader: 'gave read-only access to',
  revocation: 'revoked',
  roles: 'set the roles of',
  reservation: 'reserved or released',
};

export const fleetOption = (): Option => new Option('--fleet <issuer>', 'on an admin of several fleets: which one');
const sinceOption = (): Option =>
  new Option('--since <duration>', "for an admin's stolen key: undo all that it did within this long");

export function outdatedNotes(outdated: string[]): string[] {
  const named = outdated.slice(0, MOST_NAMED).join(', ') + (outdated.length > MOST_NAMED ? ' and others' : '');
  return outdated.length > 0 ? [`warning: this has no effect on ${named} until leyline is upgraded there`] : [];
}

function changeNotes({ delivery, outdated = [] }: { delivery?: Delivery; outdated?: string[] }): string[] {
  const offline = 'No node is running. Members will hear of it when "leyline serve" runs.';
  return [...deliveryNotes(delivery, offline), ...outdatedNotes(outdated)];
}

function handoverNotes({ kept, voided }: { kept: Deed[]; voided: Deed[] }): string[] {
  const section = (heading: string, deeds: Deed[]): string[] =>
    deeds.length > 0 ? [heading, ...deeds.map(({ kind, subject }) => `  ${DEEDS[kind]} ${subject}`)] : [];
  return [...section('What it did as an admin still stands:', kept), ...section('Undone:', voided)];
}

function defineMemberCommands(group: Command, session: Session): void {
  const { out } = session;

  subcommand(group, 'revoke <member>', {
    summary: 'Remove a member, or end a pass, on every node',
    details:
      'The revocation is signed, reaches nodes that are away when they return, beats an allow, and covers the successors of the key. The key reads nothing, and can never join again. Only the issuer can revoke an admin.',
    examples: ['leyline trust revoke web-3', 'leyline trust revoke ops-laptop --since 2d'],
  })
    .addOption(sinceOption())
    .action(async (key: string, { since }: { since?: string }) => {
      const { member, delivery, outdated, asAdmin, ...handover } = await call(session.target, 'revoke', { key, since });
      await out.result(member, () => out.lines(`revoked ${member.name} (${member.publicKey})`));
      out.note(...handoverNotes(handover), ...changeNotes({ delivery, outdated: asAdmin ? outdated : [] }));
    });

  subcommand(group, 'assign <member>', {
    summary: "Replace a member's roles",
    details: 'With no --role it has none. Roles decide who may offer a reserved name, and who may call a service.',
    examples: ['leyline trust assign db-1 --role db --role backup'],
  })
    .option('--role <role>', 'a role that it is to have', repeatable)
    .action(async (key: string, { role }: { role?: string[] }) => {
      const { member, delivery } = await call(session.target, 'assign', { key, roles: splitList(role) });
      const roles = member.roles.length > 0 ? `the roles ${member.roles.join()}` : 'no roles';
      await out.result(member, () => out.lines(`${member.name} has ${roles}`));
      out.note(...changeNotes({ delivery }));
    });

  subcommand(group, 'promote <member>', {
    summary: 'Make a member an admin (on the issuer)',
    details: 'An admin can invite, make passes, assign, reserve and revoke, even while the issuer is down.',
    examples: ['leyline trust promote ops-1'],
  }).action(async (key: string) => {
    const { member, ...change } = await call(session.target, 'promote', { key });
    await out.result(member, () => out.lines(`${member.name} is an admin`));
    out.note(...changeNotes(change));
  });

  subcommand(group, 'demote <member>', {
    summary: 'Make an admin an ordinary member (on the issuer)',
    details: 'The issuer signs again what it has heard of that admin doing. All else that the key signed is void.',
    examples: ['leyline trust demote ops-1'],
  })
    .addOption(sinceOption())
    .action(async (key: string, { since }: { since?: string }) => {
      const { member, delivery, ...handover } = await call(session.target, 'demote', { key, since });
      await out.result(member, () => out.lines(`${member.name} is no longer an admin`));
      out.note(...handoverNotes(handover), ...changeNotes({ delivery }));
    });
}

function defineNameCommands(group: Command, session: Session): void {
  const { out } = session;

  subcommand(group, 'reserve <name>', {
    summary: 'Let only some members offer a name',
    details:
      'Every node of the fleet hides the services of others under that name, in any spelling that DNS would take for it. * stands for any text; the whole name decides, or else the longest pattern. Reserving a name again replaces who may offer it.',
    examples: ['leyline trust reserve db --for role:db', "leyline trust reserve 'prod-*' --for web-1 --for web-2"],
  })
    .requiredOption('--for <who>', "a key, a label, a member's name, role:ROLE or fleet", repeatable)
    .addOption(fleetOption())
    .action(async (service: string, options: { for: string[]; fleet?: string }) => {
      const { reservation, holders, ...change } = await call(session.target, 'reserve', { service, ...options });
      await out.result(reservation, () => out.lines(`reserved ${reservation.name} for ${holders.join(', ')}`));
      out.note(...changeNotes(change));
    });

  subcommand(group, 'release <name>', {
    summary: 'Let any member offer a reserved name again',
    examples: ['leyline trust release db'],
  })
    .addOption(fleetOption())
    .action(async (service: string, { fleet }: { fleet?: string }) => {
      const { reservation, delivery } = await call(session.target, 'release', { service, fleet });
      await out.result(reservation, () => out.lines(`released ${reservation.name}`));
      out.note(...changeNotes({ delivery }));
    });
}

/** The `trust` commands that change a fleet. */
export function defineAdminCommands(group: Command, session: Session): void {
  defineMemberCommands(group, session);
  defineNameCommands(group, session);
}
