import { ALL, capabilityName, DEFAULT, DEFAULT_CAPABILITIES } from '../../core/driver/capabilities.ts';
import { DEFAULT_POLICY, permissionsFor, policyRefusal } from '../../core/driver/policy.ts';
import { compileConstraints, type NodeFacts } from '../../core/engine/constraints.ts';
import { groupBy, unique } from '../../core/util/collections.ts';
import { hostnameOf, type Snapshot, type SwarmNode, type SwarmService } from '../swarm/snapshot.ts';

/**
 * For each node's ID, the node that stands for its host. A host that left Swarm and joined it again has an old entry
 * that is down. Where a name does not tell hosts apart, they are left out.
 */
export function heirsOf({ nodes }: Pick<Snapshot, 'nodes'>): Map<string, SwarmNode> {
  const entries = [...groupBy(nodes, (node) => hostnameOf(node).toLowerCase()).values()].flatMap((namesakes) => {
    const up = namesakes.filter(({ Status }) => Status.State !== 'down');
    const [heir, rival] =
      up.length > 0 ? up : namesakes.toSorted((a, b) => b.Version.Index - a.Version.Index).slice(0, 1);
    return heir && !rival ? namesakes.map(({ ID }) => [ID, heir] as const) : [];
  });
  return new Map(entries);
}

/** What a host's configuration file must allow beyond the defaults, which already allow volumes and devices. */
export interface HostPolicy {
  Host: string;
  /** Those that need it. */
  Services: string[];
  /** As the file spells them. */
  Settings: { allow_privileged?: true; allow_caps?: string[] };
}

/** A service counts on every host that its constraints allow, since a task may be placed on any of them. */
export function policiesOf(snapshot: Pick<Snapshot, 'nodes'>, services: SwarmService[]): HostPolicy[] {
  const demanding = services.flatMap(({ Spec: { Name, TaskTemplate: template } }) => {
    const permissions = permissionsFor(template?.ContainerSpec);
    if (policyRefusal(permissions) === undefined) return [];
    return {
      Name,
      suits: compileConstraints(template?.Placement?.Constraints),
      isPrivileged: policyRefusal(permissions, { ...DEFAULT_POLICY, AllowCaps: [ALL] }) !== undefined,
      added: (template?.ContainerSpec?.CapabilityAdd ?? []).map(capabilityName),
    };
  });
  const policies = unique(heirsOf(snapshot).values()).flatMap((node): HostPolicy[] => {
    const here = demanding.filter(({ suits }) => suits(factsOf(node)));
    if (here.length === 0) return [];
    const extra = unique(here.flatMap(({ added }) => added)).filter((name) => !DEFAULT_CAPABILITIES.includes(name));
    const Settings = {
      ...(here.some(({ isPrivileged }) => isPrivileged) && { allow_privileged: true as const }),
      ...(extra.length > 0 && { allow_caps: extra.includes(ALL) ? [ALL] : [DEFAULT, ...extra.sort()] }),
    };
    return [{ Host: hostnameOf(node), Services: here.map(({ Name }) => Name).sort(), Settings }];
  });
  return policies.sort((a, b) => a.Host.localeCompare(b.Host));
}

export function factsOf(node: SwarmNode): NodeFacts {
  const { Platform = {}, Engine: { Labels = {} } = {} } = node.Description;
  const description = {
    Hostname: hostnameOf(node),
    Platform,
    Resources: {},
    Engine: { EngineVersion: '', Labels, Plugins: [] },
  };
  return { id: node.ID, address: node.Status.Addr || '0.0.0.0', spec: node.Spec, description };
}
