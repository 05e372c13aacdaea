import type { Host } from './host.ts';

export interface RouterOptions {
  /** Whether the public port is the private one when that is free, or another for each destination. */
  nat?: 'port-keeping' | 'port-randomising';
  /** The first three numbers of the private /24. The router is 1, and its hosts count up from 2. */
  range?: string;
}

/** A home's router: it masquerades its hosts, and lets in only replies. */
export class Router {
  readonly range: string;
  /** The public one. */
  address: string;
  private readonly nat: RouterOptions['nat'];
  private hosts = 0;

  constructor(
    /** Its `eth0` is plugged into the hub, and its hosts into its `bridge0`. */
    readonly host: Host,
    { nat = 'port-keeping', range = '192.168.1' }: RouterOptions,
  ) {
    this.nat = nat;
    this.range = range;
    this.address = host.address;
  }

  async start(): Promise<void> {
    await this.ip('link add bridge0 type bridge', 'link set bridge0 address 02:00:00:00:01:01 up');
    await this.ip(`address add ${this.range}.1/24 dev bridge0`);
    await this.host.run(['sh', '-c', 'echo 1 > /proc/sys/net/ipv4/ip_forward']);
    await this.host.nft(`table ip router {
      chain source { type nat hook postrouting priority 100; oifname eth0 masquerade ${this.nat === 'port-keeping' ? '' : 'fully-random'}; }
      chain input { type filter hook input priority 0; iifname eth0 ct state new drop; }
      chain forward { type filter hook forward priority 0; iifname eth0 ct state new drop; }
      chain output { type filter hook output priority 0; }
    }`);
  }

  nextAddress(): string {
    return `${this.range}.${++this.hosts + 1}`;
  }

  /** As a provider does overnight. Every mapping is lost. */
  async changeAddress(): Promise<void> {
    const old = this.address;
    this.address = old.replace(/\d+$/, (last) => String(Number(last) + 64));
    await this.ip(`address delete ${old}/24 dev eth0`, `address add ${this.address}/24 dev eth0`);
  }

  /**
   * Narrows the path both ways. Without `icmp` it is a black hole: nobody is told, and no fragment passes. Only UDP is
   * lost there, as the router clamps TCP like any home's.
   */
  async narrow(mtu: number, { icmp }: { icmp: boolean }): Promise<void> {
    const outside = this.address.replace(/\d+$/, '0/24');
    await this.ip(
      `route replace ${outside} dev eth0 mtu lock ${mtu}`,
      `route replace ${this.range}.0/24 dev bridge0 mtu lock ${mtu}`,
    );
    await this.host.nft(`flush chain ip router output
      add chain ip router narrow { type filter hook forward priority -1; }
      flush chain ip router narrow
      add rule ip router narrow tcp flags syn tcp option maxseg size set ${mtu - 40}
      ${icmp ? '' : `add rule ip router narrow meta l4proto udp meta length > ${mtu} drop`}
      ${icmp ? '' : 'add rule ip router output icmp type destination-unreachable drop'}`);
  }

  private async ip(...steps: string[]): Promise<void> {
    await this.host.run(['ip', '-batch', '-'], { input: `${steps.join('\n')}\n` });
  }
}
