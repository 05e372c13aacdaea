import { mappedPorts } from '../../core/driver/read-options.ts';
import type { PortConfig, ServiceSpec } from '../../core/engine/service-spec.ts';
import { sameJson } from '../../core/util/collections.ts';
import { namingOthers } from '../http/discretion.ts';
import { checksumOf, withMember, withoutMember } from '../store/checksum.ts';
import { type Commit, Conflict, type Store, type Stored, values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { type NetworkedService, type PortClaim, portClaims, portGuardKey } from './records.ts';
import { Unavailable } from './unavailable.ts';

const FIRST_DRAWN = 30_000;
const LAST_DRAWN = 32_767;

export const isIngress = (port: PortConfig): boolean => port.PublishMode !== 'host';
export const keyOf = ({ PublishedPort, Protocol }: PortConfig): string => `${PublishedPort}/${Protocol}`;

/** The spec's ports, with `port_map` applied and the defaults written out. */
export function portsOf(spec: ServiceSpec): PortConfig[] {
  return mappedPorts(spec.EndpointSpec?.Ports ?? [], spec.TaskTemplate?.ContainerSpec).map((port) => ({
    ...port,
    Protocol: port.Protocol || 'tcp',
    PublishMode: port.PublishMode || 'ingress',
  }));
}

const isUndrawn = (port: PortConfig): boolean => isIngress(port) && !port.PublishedPort;

/** An ingress port with no number keeps the one that it has, if its name, protocol and target are unchanged. */
function keepDrawn(wanted: PortConfig[], held: PortConfig[]): PortConfig[] {
  const used = new Set(wanted.map(keyOf));
  return wanted.map((port) => {
    if (!isUndrawn(port)) return port;
    const same = held.find(
      (old) =>
        isIngress(old) &&
        !used.has(keyOf(old)) &&
        (old.Name ?? '') === (port.Name ?? '') &&
        old.Protocol === port.Protocol &&
        old.TargetPort === port.TargetPort,
    );
    if (same) used.add(keyOf(same));
    return same ? { ...port, PublishedPort: same.PublishedPort } : port;
  });
}

function draw(ports: PortConfig[], others: PortClaim[]): PortConfig[] {
  if (!ports.some(isUndrawn)) return ports;
  const used = new Set([...ports.map(keyOf), ...others.flatMap(({ ingress, host }) => [...ingress, ...host])]);
  return ports.map((port) => {
    if (!isUndrawn(port)) return port;
    for (let number = FIRST_DRAWN; number <= LAST_DRAWN; number++) {
      const drawn = { ...port, PublishedPort: number };
      if (used.has(keyOf(drawn))) continue;
      used.add(keyOf(drawn));
      return drawn;
    }
    throw new Unavailable(`every ${port.Protocol} port from ${FIRST_DRAWN} to ${LAST_DRAWN} is in use; name a port`);
  });
}

/** Two host-mode users of a port are left to the scheduler. Any other pair clashes. */
function checkClashes(claim: PortClaim, others: PortClaim[]): void {
  const ingress = new Set(claim.ingress);
  const all = new Set([...claim.ingress, ...claim.host]);
  for (const other of others) {
    const asIngress = other.ingress.find((key) => all.has(key));
    const clash = asIngress ?? other.host.find((key) => ingress.has(key));
    if (clash === undefined) continue;
    const holder = `service '${other.serviceName}' (${other.serviceId})`;
    const mode = asIngress ? 'an ingress' : 'a host-published';
    const message = `port '${Number.parseInt(clash, 10)}' is already in use by ${holder} as ${mode} port`;
    throw namingOthers(new Unavailable(message), holder, 'another service');
  }
}

type Owner = Pick<PortClaim, 'serviceId' | 'serviceName'>;

export function claimOf(owner: Owner, ports: PortConfig[]): PortClaim {
  const published = ports.filter((port) => port.PublishedPort);
  return {
    ...owner,
    ingress: published.filter(isIngress).map(keyOf),
    host: published.filter((port) => !isIngress(port)).map(keyOf),
  };
}

/** The ports that the service would hold, the drawn ones included. Throws if another has one of them. */
export function portsFor(owner: Owner, spec: ServiceSpec, held: PortConfig[], others: PortClaim[]): PortConfig[] {
  const ports = draw(keepDrawn(portsOf(spec), held), others);
  checkClashes(claimOf(owner, ports), others);
  return ports;
}

/** The claims as this process last wrote them. They stand for as long as the guard has that `rev`. */
const remembered = new WeakMap<Store, { rev: string; claims: PortClaim[] }>();

async function claimsUnder(store: Store, guard: Stored<number> | undefined): Promise<PortClaim[]> {
  const known = remembered.get(store);
  if (known && known.rev === guard?.rev) return known.claims;
  const claims = values(await store.list(portClaims));
  if (checksumOf(claims.map((claim) => JSON.stringify(claim))) !== (guard?.value ?? 0)) throw new Conflict();
  return claims;
}

/** Returns the service with the ports that it holds, the drawn ones included. */
export async function claimPorts<T extends NetworkedService>(
  store: Store,
  commit: Commit,
  before: NetworkedService | undefined,
  after: T,
): Promise<T> {
  const owner = { serviceId: after.id, serviceName: after.spec.Name ?? '' };
  const holding = (ports: PortConfig[]): T => ({ ...after, endpoint: { virtualIps: {}, ...after.endpoint, ports } });
  const held = before?.endpoint?.ports ?? [];
  const kept = keepDrawn(after.removed ? [] : portsOf(after.spec), held);
  if (!kept.some(isUndrawn) && sameJson(claimOf(owner, kept), claimOf(owner, held))) return holding(kept);

  const guard = await store.get(portGuardKey);
  const claims = await claimsUnder(store, guard);
  const others = claims.filter(({ serviceId }) => serviceId !== owner.serviceId);
  const ports = after.removed ? [] : portsFor(owner, after.spec, held, others);
  const claim = claimOf(owner, ports);

  const key = portClaims.at(handleOf(owner.serviceId));
  const isEmpty = claim.ingress.length + claim.host.length === 0;
  if (isEmpty) commit.clear(key);
  else commit.overwrite(key, claim);
  const remaining = isEmpty ? others : [...others, claim];
  const former = claims.find(({ serviceId }) => serviceId === owner.serviceId);
  const ofOthers = former ? withoutMember(guard?.value ?? 0, JSON.stringify(former)) : (guard?.value ?? 0);
  if (remaining.length > 0) {
    const { rev } = commit.save(portGuardKey, guard, isEmpty ? ofOthers : withMember(ofOthers, JSON.stringify(claim)));
    commit.onApplied(() => remembered.set(store, { rev, claims: remaining }));
  } else if (guard) commit.delete(guard);
  return holding(ports);
}
