import type { Stack, Step } from '../../core/protocol/stacks.ts';
import { givenAddressing, specOf, warningsOf } from '../networks/check-network.ts';
import type { Addressing, Network, NetworkSpec } from '../networks/records.ts';
import { addressingFor } from '../networks/registry.ts';
import type { Attachable } from '../networks/resolve.ts';
import { changesBetween, inWords } from './changes.ts';
import { checkOwner, NEW_ID, named, type Planning, USE_OR_RENAME } from './present.ts';

/** `after` has every network that a service could join once the steps are taken. */
export function planNetworks(planning: Planning, wanted: Stack['Networks']): { steps: Step[]; after: Attachable[] } {
  const { present, findings } = planning;
  const live = present.networks.filter(({ removed }) => !removed);
  const after: Attachable[] = [...present.predefinedNetworks, ...live];
  const taken: Pick<Network, 'name' | 'subnet' | 'removed'>[] = [...present.networks];
  const nodes = present.hosts.map(({ node }) => node);

  const steps = wanted.map((request): Step => {
    const { Name = '' } = request;
    const subject = `network ${Name}`;
    const asked = findings.attempt(subject, () => ({ spec: specOf(request), given: givenAddressing(request) }));
    const current = named([...present.predefinedNetworks, ...live], Name);
    if (current) {
      const isOwn = checkOwner(planning, subject, current.labels, USE_OR_RENAME);
      if (isOwn && asked) checkUnchanged(planning, current, asked.spec, asked.given);
      return { Kind: 'network', Name, Action: 'keep', ID: current.id, Changes: [] };
    }
    findings.warn(subject, ...warningsOf(request));
    const addressing =
      asked &&
      findings.attempt(subject, () => addressingFor(present.addressPool, asked.spec, asked.given, taken, nodes));
    if (addressing) taken.push({ name: Name, subnet: addressing.subnet });
    after.push({ id: `${NEW_ID} ${Name}`, name: Name, encrypted: asked?.spec.encrypted ?? false, ingress: false });
    return { Kind: 'network', Name, Action: 'create', Changes: [] };
  });
  return { steps, after };
}

/** To go on without the isolation or the encryption that the file asks for would be unsafe. The rest can wait. */
function checkUnchanged(
  { findings }: Planning,
  current: NetworkSpec & Partial<Addressing>,
  spec: NetworkSpec,
  given: Addressing | undefined,
): void {
  const shown = (each: NetworkSpec & Partial<Addressing>): object => ({
    Labels: each.labels,
    Internal: each.internal,
    Attachable: each.attachable,
    Encrypted: each.encrypted,
    MTU: each.mtu,
    ...(given && { Subnet: each.subnet, IPRange: each.range, Gateway: each.gateway }),
  });
  const changes = changesBetween(shown(current), shown({ ...spec, ...given }));
  if (changes.length === 0) return;
  const subject = `network ${spec.name}`;
  const fault = `a network cannot be changed (${inWords(changes)}); give it a new name, and its services will move`;
  const isUnsafe = (spec.internal && !current.internal) || (spec.encrypted && !current.encrypted);
  if (isUnsafe) findings.refuse(subject, fault);
  else findings.warn(subject, fault);
}
