import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { claimOf, keyOf, portsFor, portsOf } from '../networks/ports.ts';
import type { Service } from '../services/records.ts';
import type { Planning } from './present.ts';
import type { ServicePlan } from './services.ts';

const published = (spec: ServiceSpec = {}): string[] =>
  portsOf(spec)
    .filter((port) => port.PublishedPort)
    .map(keyOf);

export function portsGivenUp({ current, next }: ServicePlan): string[] {
  const kept = new Set(published(next?.spec));
  return next ? published(current?.spec).filter((port) => !kept.has(port)) : [];
}

/** Claims each service's ports in the order of the steps, as the writes will. */
export function checkPorts({ present, findings }: Planning, services: ServicePlan[], gone: Service[]): void {
  const claims = new Map(
    present.services
      .filter((service) => service.endpoint?.ports.length && !gone.includes(service))
      .map(({ id, spec: { Name = '' }, endpoint }) => [
        id,
        claimOf({ serviceId: id, serviceName: Name }, endpoint?.ports ?? []),
      ]),
  );
  for (const { step, current, next } of services) {
    if (!next) continue;
    const owner = { serviceId: current?.id ?? 'new', serviceName: step.Name };
    const key = current?.id ?? step.Name;
    claims.delete(key);
    const ports = findings.attempt(
      `service ${step.Name}`,
      () => portsFor(owner, next.spec, current?.endpoint?.ports ?? [], [...claims.values()]),
      'publish another port, or free that one first',
    );
    if (ports?.length) claims.set(key, claimOf(owner, ports));
  }
}
