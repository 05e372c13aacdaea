import type { NodeNetworks } from '../data-plane.ts';
import { divertedNames } from '../dns/engine-queries.ts';
import { Resolver, type ResolverPorts } from '../dns/resolver.ts';
import { hostResolvers } from '../dns/upstream.ts';
import { run } from './commands.ts';
import { portsIn, type Resolvers } from './rules/dns.ts';
import { TABLE } from './ruleset.ts';

export interface NodeDnsPorts extends Pick<ResolverPorts, 'clock' | 'random' | 'log' | 'dataDir'> {
  /** Absent for an engine that is reached over TCP. */
  engineSocket: string | undefined;
}

/** Keeps a resolver for as long as the node has a network with names, and says what the firewall must send it. */
export class NodeDns {
  readonly resolver: Resolver;
  readonly #engineSocket: string | undefined;

  constructor(ports: NodeDnsPorts) {
    const listing = (): Promise<string> => run('nft', [`list table ip ${TABLE}`]).catch(() => '');
    this.resolver = new Resolver({ ...ports, formerPorts: () => listing().then(portsIn) });
    this.#engineSocket = ports.engineSocket;
  }

  async apply({ views: all, tasks }: NodeNetworks): Promise<Resolvers | undefined> {
    const views = all.filter(({ ingress }) => !ingress);
    if (views.length === 0) {
      await this.resolver.dismiss();
      return undefined;
    }
    const upstream = await hostResolvers();
    const ports = await this.resolver.serve({ views: all, tasks, upstream, engineSocket: this.#engineSocket });
    return { ports, upstream: upstream.map(({ address }) => address), diverted: views.flatMap(divertedNames) };
  }
}
