import { isIPv6 } from 'node:net';
import { unique } from '../../../core/util/collections.ts';
import { type Logger, messageOf } from '../../../core/util/log.ts';
import { isWithin } from '../addresses.ts';
import { PROXY_ADDRESS } from '../ipv6/contract.ts';
import { isInstalled, run } from './commands.ts';
import type { NetworkPlan } from './plan.ts';
import type { PortPlan } from './ports.ts';

/** A line of `conntrack --dump`: who sent the flow and where, and who answers it. */
const FLOW = /src=(\S+) dst=(\S+) sport=\d+ dport=(\d+) .*?src=(\S+) dst=(\S+) sport=(\d+)/;

/**
 * A UDP flow keeps its first backend, or its lack of one, for as long as the client keeps sending. This gives the
 * `conntrack` filters for those that must choose again. `former` is the plan before this one.
 */
export function staleFlows(
  dump: string,
  networks: NetworkPlan[],
  hostAddresses: string[],
  former: NetworkPlan[] = [],
): string[] {
  const local = new Set(hostAddresses);
  const virtualIps = new Map(networks.flatMap((each) => each.virtualIps).map((each) => [each.address, each.backends]));
  const ingress = networks.find((network) => network.ingress);
  const [ports, formerPorts] = [udpPorts(networks), udpPorts(former)];
  const gateways = new Set(networks.map(({ gateway }) => gateway));

  const isStale = ([, from = '', to = '', port, answerer = '', answersTo, answerPort]: RegExpExecArray): boolean => {
    if (isIPv6(to)) {
      const published = local.has(to) ? ports.get(Number(port)) : undefined;
      return proxyPortAt(to, published) !== (answerer === PROXY_ADDRESS ? Number(answerPort) : undefined);
    }
    const backends = virtualIps.get(to);
    if (backends !== undefined) return !backends.includes(answerer);
    // The agent's own resolver.
    if (gateways.has(answerer) && port === '53' && answerPort !== port) return false;
    const published = local.has(to) ? ports.get(Number(port)) : undefined;
    if (published && !published.except.includes(to)) {
      const isOutsider = !local.has(from) && !networks.some(({ subnet }) => isWithin(from, subnet));
      const direct = isOutsider ? published.direct : undefined;
      const isHidden = direct !== undefined && answersTo === ingress?.gateway;
      return isHidden || !(direct ?? published.backends).includes(answerer) || Number(answerPort) !== published.target;
    }
    // What is left of a port that is no longer published, or that a program of the host's has taken.
    if (local.has(to) && formerPorts.get(Number(port))?.direct?.includes(answerer)) return true;
    return answerer !== to && answersTo === ingress?.gateway && isWithin(answerer, ingress?.subnet);
  };
  const flows = dump.split('\n').flatMap((line) => {
    const flow = FLOW.exec(line);
    return flow !== null && isStale(flow) ? [flow] : [];
  });
  return unique(flows.map(([, , to, port, answerer]) => `--orig-dst ${to} --dport ${port} --reply-src ${answerer}`));
}

function proxyPortAt(address: string, port: PortPlan | undefined): number | undefined {
  return port?.backends.length && !port.exceptIpv6.includes(address) ? port.proxyPort : undefined;
}

function udpPorts(networks: NetworkPlan[]): Map<number, PortPlan> {
  const udp = networks.flatMap(({ ports }) => ports).filter(({ protocol }) => protocol === 'udp');
  return new Map(udp.map((port) => [port.published, port]));
}

/** Networks work without `conntrack`, so one that fails holds none of them up. */
export async function dropStaleFlows(
  log: Logger,
  networks: NetworkPlan[],
  hostAddresses: string[],
  former: NetworkPlan[] = [],
): Promise<void> {
  if (!isInstalled('conntrack')) return;
  const isProxied = [networks, former].some((plan) => [...udpPorts(plan).values()].some(({ proxyPort }) => proxyPort));
  for (const family of isProxied ? ['ipv4', 'ipv6'] : ['ipv4']) {
    const udp = ['--family', family, '--proto', 'udp'];
    const dump = await run('conntrack', ['--dump', ...udp]).catch((error) => {
      log.warn({ reason: messageOf(error) }, 'cannot list UDP flows, so a client may stay with a task that has gone');
      return '';
    });
    for (const filter of staleFlows(dump, networks, hostAddresses, former)) {
      // It fails when the flow has expired meanwhile.
      await run('conntrack', ['--delete', ...udp, ...filter.split(' ')]).catch(() => {});
    }
  }
}
