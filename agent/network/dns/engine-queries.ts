import { once } from 'node:events';
import { get } from 'node:http';
import { json } from 'node:stream/consumers';
import type { NetworkInspectInfo } from 'dockerode';
import type { NetworkView } from '../../../core/protocol/networks.ts';
import { isWithin } from '../addresses.ts';
import { engineNameOf } from '../names.ts';
import type { Zone } from './zones.ts';

// A plain container asks its engine, which asks the host's resolver. It asks from the host itself if that resolver is
// on loopback, as systemd-resolved is, and from Docker 28 always. Nothing in such a query tells which container it is
// for, so the firewall diverts only those for a service's name, and the resolver works out the network.

/** `nogroup`. The resolver runs in it, so that the firewall does not divert the queries that it passes on. */
export const UNDIVERTED_GROUP = 65_534;
const ENGINE_TIMEOUT_MS = 1_000;
const ONE_LABEL = /^[\w-]{1,63}$/;

export function isUndiverted(): boolean {
  return process.getuid?.() !== 0 || process.getgid?.() === UNDIVERTED_GROUP;
}

/** An alias may be any name, and one such as `example.com` must not capture the host's own lookups. */
export function divertedNames({ attachable, internal, services }: NetworkView): string[] {
  if (!attachable || internal) return [];
  const labels = services.flatMap(({ name, aliases }) => [name, ...aliases]).filter((name) => ONE_LABEL.test(name));
  return labels.map((name) => name.toLowerCase()).flatMap((name) => [name, `tasks.${name}`]);
}

/** The one network that has this name and a plain container on this node. Between two, it does not guess. */
export async function zoneAsking(name: string, zones: Zone[], engineSocket: string | undefined): Promise<Zone[]> {
  const knowing = zones.filter(({ view }) => divertedNames(view).includes(name.toLowerCase()));
  const inUse = await Promise.all(knowing.map(({ view }) => hasPlainContainer(view, engineSocket).catch(() => true)));
  const candidates = knowing.filter((_, at) => inUse[at]);
  return candidates.length === 1 ? candidates : [];
}

/** The engine is asked each time, as a container's first lookup comes sooner than any news of it. */
async function hasPlainContainer(view: NetworkView, socketPath: string | undefined): Promise<boolean> {
  if (socketPath === undefined) return true;
  const path = `/networks/${encodeURIComponent(engineNameOf(view))}`;
  const request = get({ socketPath, path, signal: AbortSignal.timeout(ENGINE_TIMEOUT_MS) }).on('error', () => {});
  const [reply] = await once(request, 'response');
  const { Containers } = (await json(reply)) as NetworkInspectInfo;
  const addresses = Object.values(Containers ?? {}).map(({ IPv4Address }) => IPv4Address.replace(/\/.*/, ''));
  return addresses.some((address) => isWithin(address, view.lease.engineRange));
}
