// Drives the built CLI as a user would: real processes, each with a temporary home, on loopback.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { later, temporaryDirectory } from './dispose.js';

export const ROOT = join(dirname(fileURLToPath(import.meta.url)), '../..');
/** `TEST_BUILD` names another built checkout, to see whether a test fails on an earlier release. */
export const BUILD = process.env.TEST_BUILD ?? ROOT;
export const BIN = join(BUILD, 'bin/leyline.js');
export const LOOPBACK = ['--listen', '127.0.0.1:0'];

/** Without the caller's own leyline settings, and with mDNS off unless a test in a namespace turns it on. */
export const ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(LEYLINE_|NODE_EXTRA_CA_CERTS|FORCE_COLOR)/.test(name)),
  ),
  LEYLINE_MDNS: 'false',
};

export class Process extends EventEmitter {
  stdout = '';
  stderr = '';

  constructor([command, ...args], { input, keepInput, env, cwd } = {}) {
    super();
    this.child = spawn(command, args, { env: { ...ENV, ...env }, cwd });
    for (const name of ['stdout', 'stderr']) {
      this.child[name].setEncoding('utf8').on('data', (text) => {
        this[name] += text;
        this.emit('output');
      });
    }
    this.child.stdin.on('error', () => undefined);
    if (!keepInput) this.child.stdin.end(input);
    this.exited = once(this.child, 'exit');
    this.done = once(this.child, 'close').then(([code]) => {
      this.code = code;
      this.emit('output');
      return { code, stdout: this.stdout, stderr: this.stderr };
    });
    if (this.child.pid) later(() => this.kill());
  }

  async kill(signal = 'SIGKILL') {
    this.child.kill(signal);
    await this.exited;
  }

  /** Resolves when the test holds of the output so far. */
  async until(test) {
    const signal = AbortSignal.timeout(50_000);
    for (;;) {
      const result = test(this);
      if (result) return result;
      if (this.code !== undefined || signal.aborted)
        throw new Error(
          `never saw ${test} (exit ${this.code})\n${this.stdout.slice(-2000)}\n${this.stderr.slice(-2000)}`,
        );
      await once(this, 'output', { signal }).catch(() => undefined);
    }
  }

  get lines() {
    return this.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }
}

export class Home {
  /** Words to put before each command, such as `ip netns exec NAME`. */
  prefix = [];
  env = {};
  bin = BIN;

  constructor(path = join(temporaryDirectory(), 'home')) {
    this.path = path;
  }

  start(args, options = {}) {
    return new Process([...this.prefix, process.execPath, this.bin, '--home', this.path, ...args], {
      ...options,
      env: { ...this.env, ...options.env },
    });
  }

  run(args, options) {
    return this.start(args, options).done;
  }

  /** Runs a command that must succeed, and gives its JSON. */
  async json(args, options) {
    const { code, stdout, stderr } = await this.run(['--json', ...args], options);
    if (code !== 0) throw new Error(`leyline ${args.join(' ')} exited ${code}: ${stderr}`);
    return JSON.parse(stdout);
  }

  /** Runs a command that must fail, and gives its exit code and error. */
  async fails(args, options) {
    const { code, stdout, stderr } = await this.run(['--json', ...args], options);
    if (code === 0) throw new Error(`leyline ${args.join(' ')} succeeded: ${stdout}`);
    return { exit: code, ...JSON.parse(stderr).error };
  }

  async names(...filters) {
    return (await this.json(['discover', ...filters])).map(({ name }) => name);
  }

  /** Starts the node, on the port that it had before if it had one. */
  async serve(...args) {
    const listen = args.includes('--listen') ? [] : ['--listen', this.listen ?? `127.0.0.1:${await freePort()}`];
    this.listen ??= listen[1];
    this.node = this.start(['serve', '--json', ...listen, ...args]);
    await this.node.until(({ stdout }) => stdout.endsWith('\n'));
    this.status = JSON.parse(this.node.stdout);
    this.key = this.status.publicKey;
    [this.address] = this.status.multiaddrs;
    return this;
  }

  async stop() {
    await this.json(['stop']);
    await this.node.done;
  }

  allow(other, ...terms) {
    return this.json(['trust', 'allow', other.key, ...terms]);
  }

  register(name, ...args) {
    return this.json(['register', '--name', name, ...args]);
  }

  async join(issuer, ...terms) {
    return this.json(['join', (await issuer.json(['invite', ...terms])).token]);
  }

  async watch(...filters) {
    const watcher = this.start(['watch', ...filters]);
    await watcher.until(({ stdout }) => stdout.includes('"synced"'));
    watcher.sees = (type, name, count = 1) =>
      watcher.until(
        ({ lines }) => lines.filter((line) => line.type === type && line.service?.name === name)[count - 1],
      );
    return watcher;
  }

  async hidden(...filters) {
    return (await this.json(['discover', '--explain', ...filters])).hidden.map(({ reason, name }) =>
      name ? `${reason} ${name}` : reason,
    );
  }

  http(path, options = {}) {
    return httpRequest({ socketPath: this.status.socket, path, ...options });
  }
}

export function httpRequest({ body, ...options }) {
  return new Promise((resolve, reject) => {
    const outgoing = request(options, (response) => {
      const chunks = [];
      response.on('data', (chunk) => chunks.push(chunk)).on('error', reject);
      response.on('end', () => {
        const text = () => Buffer.concat(chunks).toString();
        resolve({ status: response.statusCode, headers: response.headers, text, json: () => JSON.parse(text()) });
      });
    });
    outgoing.on('error', reject).end(typeof body === 'object' && !Buffer.isBuffer(body) ? JSON.stringify(body) : body);
  });
}

export const serve = (...args) => new Home().serve(...args);

/** A provider, and a consumer that is connected to it and allows it. */
export async function pair(...providerArgs) {
  const provider = await serve(...providerArgs);
  const consumer = await serve('--peer', provider.address);
  await consumer.allow(provider);
  return { provider, consumer };
}

export function file(name, content) {
  const path = join(temporaryDirectory(), name);
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return path;
}

let nextPort = 0;

/** From below the range that the kernel hands out, and apart for each jest worker, so it stays free across a restart. */
export async function freePort() {
  for (;;) {
    const port = 10_000 + Number(process.env.JEST_WORKER_ID ?? 0) * 2000 + ((process.pid * 37 + nextPort++) % 2000);
    const server = createServer().listen(port, '127.0.0.1');
    if (
      await once(server, 'listening').then(
        () => true,
        () => false,
      )
    )
      return new Promise((resolve) => server.close(() => resolve(port)));
  }
}

/** Listens on loopback until the test ends, and gives the port. */
export async function listening(server, port = 0) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => undefined)));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  later(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}
