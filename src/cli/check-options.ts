/** The `--check-*` options of `register`. */
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { invalid } from '../util/errors.js';
import { repeatable } from './command.js';

export interface CheckOptions {
  checkHttp?: string;
  checkTcp?: string;
  checkGrpc?: string;
  checkCmd?: string;
  checkInterval?: string;
  checkTimeout?: string;
  checkFails?: string;
  checkPasses?: string;
  checkHeader?: string[];
  checkCa?: string;
  checkInsecure?: boolean;
  checkTls?: boolean;
}

export function addCheckOptions(command: Command): Command {
  return command
    .optionsGroup('Advertise only while healthy:')
    .option('--check-http <url>', 'a GET must answer 2xx or 3xx')
    .option('--check-tcp <host:port>', 'a connection must be accepted')
    .option('--check-grpc <host:port>', "gRPC's health service must say SERVING; add /SERVICE to ask about one")
    .option(
      '--check-cmd <command>',
      "a shell command must exit 0; it runs in the node's working directory, not this one",
    )
    .option('--check-interval <duration>', 'time between checks (default: 5s)')
    .option('--check-timeout <duration>', 'time allowed for each (default: 3s)')
    .option('--check-fails <n>', 'failures in a row before it is withdrawn (default: 1)')
    .option('--check-passes <n>', 'passes in a row before it is advertised (default: 1)')
    .option('--check-header <k: v>', 'send this header with an HTTP or gRPC check', repeatable)
    .option('--check-ca <file>', "trust this PEM file, not the system's certificates")
    .option('--check-insecure', 'accept any certificate')
    .option('--check-tls', 'use TLS for a gRPC check; --check-ca and --check-insecure imply it');
}

/** A header given twice has both values, as RFC 9110, section 5.3, joins them. */
function headersFrom(lines: string[]): Record<string, string> {
  const headers = new Map<string, string>();
  for (const line of lines) {
    const colon = line.indexOf(':');
    // The line is not quoted back, since it may be a secret.
    if (colon < 1) throw invalid('--check-header must be "NAME: VALUE"');
    const [name, value] = [line.slice(0, colon).trim().toLowerCase(), line.slice(colon + 1).trim()];
    headers.set(name, headers.has(name) ? `${headers.get(name)}, ${value}` : value);
  }
  return Object.fromEntries(headers);
}

/** The checks that the options ask for, if any, for the node to validate. */
export function checksFrom(options: CheckOptions): object[] | undefined {
  const { checkHttp: http, checkTcp: tcp, checkGrpc: grpc, checkCmd: cmd, checkHeader, checkCa, checkTls } = options;
  const { checkInterval: interval, checkTimeout: timeout, checkFails: fails, checkPasses: passes } = options;
  const request = {
    headers: checkHeader && headersFrom(checkHeader),
    ca: checkCa && resolve(checkCa),
    insecure: options.checkInsecure,
  };
  const checks = [
    ...(http === undefined ? [] : [{ http, ...request }]),
    ...(tcp === undefined ? [] : [{ tcp }]),
    ...(grpc === undefined ? [] : [{ grpc, ...request, tls: checkTls }]),
    ...(cmd === undefined ? [] : [{ cmd }]),
  ];
  if (checkTls && grpc === undefined) throw invalid('--check-tls needs --check-grpc');
  if ((http ?? grpc) === undefined && Object.values(request).some(Boolean))
    throw invalid('--check-header, --check-ca and --check-insecure need --check-http or --check-grpc');
  if (checks.length > 0) return checks.map((check) => ({ ...check, interval, timeout, fails, passes }));
  if (interval ?? timeout ?? fails ?? passes)
    throw invalid(
      '--check-interval, --check-timeout, --check-fails and --check-passes need --check-http, --check-tcp, --check-grpc or --check-cmd',
    );
  return undefined;
}
