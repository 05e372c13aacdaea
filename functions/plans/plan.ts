import { type Plan, type PlanRequest, STACK_LABEL, type Stack, type Step } from '../../core/protocol/stacks.ts';
import { groupBy, unique } from '../../core/util/collections.ts';
import { checkName } from '../http/checks.ts';
import type { Service } from '../services/records.ts';
import { pruneFiles } from './dropped-files.ts';
import { planFiles } from './files.ts';
import { Findings } from './findings.ts';
import { planNetworks } from './networks.ts';
import { inDependencyOrder } from './order.ts';
import { checkPorts, portsGivenUp } from './ports.ts';
import { isOfStack, type Planning, type Present, sameName } from './present.ts';
import { checkRoom } from './room.ts';
import { planService, type ServicePlan } from './services.ts';
import { planVolumes } from './volumes.ts';

/** The steps that take the cluster from what it is to what the stack asks for, and all that stands in their way. */
export function planStack(
  name: string,
  { Stack: stack, Prune }: PlanRequest,
  present: Present,
  findings: Findings,
): Plan {
  const planning = { stack: name, present, findings };
  findings.attempt(`stack ${name}`, () => checkName(name));
  checkMembers(planning, stack);

  const networks = planNetworks(planning, stack.Networks);
  const secrets = planFiles(planning, 'secret', stack.Secrets);
  const configs = planFiles(planning, 'config', stack.Configs);
  const volumes = planVolumes(planning, stack.Volumes, secrets.after);
  const provided = { network: networks.after, secret: secrets.after, config: configs.after, volume: volumes.after };
  const planned = stack.Services.map((service) => planService(planning, service, provided));
  // One that gives up a port goes early, as another may want that port.
  const services = inDependencyOrder(
    planned.toSorted((a, b) => portsGivenUp(b).length - portsGivenUp(a).length),
    findings,
  );

  const orphans = present.services.filter(
    ({ spec }) => isOfStack(name, spec.Labels) && !stack.Services.some(({ Spec }) => sameName(Spec.Name, spec.Name)),
  );
  for (const { spec } of Prune ? [] : orphans) {
    findings.warn(`service ${spec.Name}`, 'the stack no longer has it, and it is left running; --prune removes it');
  }
  const { steps, errors } = withRemovals(services, Prune ? orphans : [], (gone) => {
    const trial = { ...planning, findings: new Findings(findings.isDiscreet) };
    checkPorts(trial, services, gone);
    checkRoom(trial, services, gone, volumes.after);
    return trial.findings.errors;
  });
  const dropped = Prune ? pruneFiles(planning, stack, volumes.after) : [];
  return {
    Steps: [...networks.steps, ...secrets.steps, ...configs.steps, ...volumes.steps, ...steps, ...dropped],
    Errors: unique([...findings.errors, ...errors]),
    Warnings: unique(findings.warnings),
  };
}

/** Services are removed last, so that a deploy that fails leaves them, unless others need their ports or their room. */
function withRemovals(
  services: ServicePlan[],
  pruned: Service[],
  errorsWithout: (gone: Service[]) => string[],
): { steps: Step[]; errors: string[] } {
  const steps = services.map(({ step }) => step);
  const removals = pruned.map(
    ({ id, spec }): Step => ({ Kind: 'service', Name: spec.Name ?? '', Action: 'remove', ID: id, Changes: [] }),
  );
  const errors = errorsWithout([]);
  return errors.length === 0 || pruned.length === 0
    ? { steps: [...steps, ...removals], errors }
    : { steps: [...removals, ...steps], errors: errorsWithout(pruned) };
}

/** Without the label, the next deploy would take an object for someone else's. */
function checkMembers({ stack: name, findings }: Planning, stack: Stack): void {
  const { Networks: network, Volumes: volume, Secrets: secret, Configs: config } = stack;
  const kinds: Record<Step['Kind'], { Name?: string; Labels?: Record<string, string> }[]> = {
    network,
    volume,
    secret,
    config,
    service: stack.Services.map(({ Spec }) => Spec),
  };
  for (const [kind, members] of Object.entries(kinds)) {
    for (const [first, second] of groupBy(members, ({ Name }) => Name?.toLowerCase()).values()) {
      if (second) findings.refuse(`${kind} ${first?.Name}`, 'the stack has two of this name; rename one');
    }
    for (const { Name } of members.filter(({ Labels }) => !isOfStack(name, Labels))) {
      findings.refuse(`${kind} ${Name}`, `its label ${STACK_LABEL} must be ${name}`);
    }
  }
}
