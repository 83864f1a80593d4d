// Hosts in network namespaces, joined by a bridge that is in a namespace too, so nothing reaches the real network.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { Home, Process } from './cli.js';
import { later, temporaryDirectory } from './dispose.js';
import { eventually } from './wait.js';

let serial = 0;

function namespace() {
  const name = `leyline-${process.pid}-${serial++}`;
  execFileSync('ip', ['netns', 'add', name]);
  later(() => execFileSync('ip', ['netns', 'delete', name]));
  const prefix = ['ip', 'netns', 'exec', name];
  const sh = (script) => execFileSync('ip', [...prefix.slice(1), 'sh', '-ec', script], { encoding: 'utf8' });
  sh('ip link set lo up');
  return { name, prefix, sh };
}

export class Lan {
  #switch = namespace();
  #count = 0;

  constructor() {
    this.#switch.sh('ip link add lan type bridge mcast_snooping 0; ip link set lan up');
  }

  /** A home on a new host, at `ip` and `ip6`. With `delay`, its link takes that many milliseconds each way. */
  async host({ delay } = {}) {
    const number = ++this.#count;
    const { name, prefix, sh } = namespace();
    const [ip, ip6, port] = [`10.0.0.${number + 4}`, `fd77::${number}`, `port${number}`];
    this.#switch.sh(`ip link add ${port} type veth peer name eth0 netns ${name}; ip link set ${port} master lan up`);
    sh(
      `ip addr add ${ip}/24 dev eth0; ip addr add ${ip6}/64 dev eth0 nodad; ip link set eth0 up; ip route add 224.0.0.0/4 dev eth0`,
    );
    sh('nft add table inet faults; nft add chain inet faults input "{ type filter hook input priority 0; }"');
    if (delay) await this.#delay(number, delay);
    await eventually(() => sh('ip -o link show eth0').includes('state UP'));
    return Object.assign(new Home(), {
      prefix,
      sh,
      ip,
      ip6,
      listen: '0.0.0.0:9876',
      /** Drops incoming packets that match an nftables expression. */
      drop: (match) => sh(`nft add rule inet faults input '${match}' drop`),
      heal: () => sh('nft flush chain inet faults input'),
    });
  }

  /** A home behind a router of its own, which masquerades it and lets nothing in. Every such host is 192.168.1.2. */
  async hostBehindNat() {
    const router = await this.host();
    const { name, prefix, sh } = namespace();
    router.sh(`ip link add inside type veth peer name eth0 netns ${name}
      ip addr add 192.168.1.1/24 dev inside; ip link set inside up; echo 1 > /proc/sys/net/ipv4/ip_forward
      nft add table ip nat; nft add chain ip nat out '{ type nat hook postrouting priority 100; }'
      nft add rule ip nat out oifname eth0 masquerade random`);
    router.drop('iifname eth0');
    sh('ip addr add 192.168.1.2/24 dev eth0; ip link set eth0 up; ip route add default via 192.168.1.1');
    await eventually(() => sh('ip -o link show eth0').includes('state UP'));
    return Object.assign(new Home(), { prefix, sh, router, listen: '0.0.0.0:9876' });
  }

  /** Through VDE's wirefilter, which works on kernels without netem. */
  async #delay(number, ms) {
    const { sh, prefix } = this.#switch;
    const [near, far, side, socket] = [
      `near${number}`,
      `far${number}`,
      `side${number}`,
      join(temporaryDirectory(), 'vde'),
    ];
    sh(`ip link add ${side} type bridge; ip link set ${side} up; ip link set port${number} master ${side}`);
    for (const [tap, bridge] of [
      [near, side],
      [far, 'lan'],
    ])
      sh(`ip tuntap add ${tap} mode tap; ip link set ${tap} master ${bridge} up`);
    // Both end when their standard input does, so it is left open.
    new Process([...prefix, 'vde_switch', '--hub', '--tap', near, '--sock', socket], { keepInput: true });
    await eventually(() => sh(`test -S ${socket}/ctl`));
    new Process([...prefix, 'wirefilter', '-v', `${socket}:tap://${far}`, '-d', String(ms)], { keepInput: true });
    await eventually(() => sh(`bridge link show dev ${far}`).includes('forwarding'));
  }
}
