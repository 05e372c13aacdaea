import { isJob, modeOf } from '../services/mode.ts';
import { cronOf } from '../services/on-demand.ts';
import type { Findings } from './findings.ts';
import type { ServicePlan } from './services.ts';

/** Each service comes after those that it depends on, and otherwise as it was given. */
export function inDependencyOrder(services: ServicePlan[], findings: Findings): ServicePlan[] {
  const byName = new Map(services.map((service) => [service.step.Name, service]));
  const ordered = new Set<ServicePlan>();
  const path: string[] = [];

  function visit(service: ServicePlan): void {
    const { Name } = service.step;
    const subject = `service ${Name}`;
    if (ordered.has(service)) return;
    if (path.includes(Name)) {
      const cycle = [...path.slice(path.indexOf(Name)), Name].join(' -> ');
      findings.refuse(subject, `it depends on itself (${cycle}); take one of these out of depends_on`);
      return;
    }
    path.push(Name);
    for (const { Service, Condition } of service.wanted.DependsOn) {
      const other = byName.get(Service);
      if (!other) {
        findings.refuse(
          subject,
          `it depends on ${Service}, which the stack lacks; add it, or take it out of depends_on`,
        );
        continue;
      }
      if (Condition === 'service_completed_successfully' && !isJob(modeOf(other.wanted.Spec))) {
        findings.refuse(subject, `it waits for ${Service} to complete, which only a job does; give that restart: "no"`);
      }
      if (Condition === 'service_completed_successfully' && cronOf(other.wanted.Spec)) {
        findings.refuse(subject, `it waits for ${Service}, which runs only on its schedule; take it out of depends_on`);
      }
      visit(other);
    }
    path.pop();
    ordered.add(service);
  }

  for (const service of services) visit(service);
  return [...ordered];
}
