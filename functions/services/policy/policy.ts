import type { ServiceSpec } from '../../../core/engine/service-spec.ts';
import { invalid } from '../../http/errors.ts';
import { autoscale } from './autoscale.ts';
import { cron } from './cron.ts';
import { ingress } from './ingress.ts';
import { onDisconnect } from './on-disconnect.ts';
import { rebalance } from './rebalance.ts';
import type { Setting } from './setting.ts';
import { socket } from './socket.ts';

type Labels = Record<string, string>;

const SETTINGS = {
  autoscale,
  onDisconnect,
  cron,
  ingress,
  rebalance,
  socket,
};

/** What a service's `starling.*` labels ask for. */
export type Policy = {
  [Name in keyof typeof SETTINGS]?: (typeof SETTINGS)[Name] extends Setting<infer T> ? T : never;
};

const settings: [string, Setting<unknown>][] = Object.entries(SETTINGS);
const policies = new WeakMap<Labels, Policy>();

const familyIn = (labels: Labels, { stem }: Setting<unknown>): string[] =>
  Object.keys(labels).filter((label) => label === stem || label.startsWith(`${stem}.`));

/** A bad value counts as absent, since it may have been stored before its label had a meaning. */
export function policyOf(labels: Labels = {}): Policy {
  const read = (setting: Setting<unknown>): unknown =>
    setting.labels.some((label) => label in labels) ? setting.schema.safeParse(labels).data : undefined;
  const policy = policies.get(labels) ?? Object.fromEntries(settings.map(([name, setting]) => [name, read(setting)]));
  policies.set(labels, policy);
  return policy;
}

export function checkPolicy(spec: ServiceSpec): void {
  for (const [, setting] of settings) {
    const fault = faultOf(setting, spec);
    if (fault) throw invalid(fault);
  }
}

function faultOf(setting: Setting<unknown>, spec: ServiceSpec): string | undefined {
  const { Labels: labels = {}, TaskTemplate: template } = spec;
  const [misplaced] = familyIn(template?.ContainerSpec?.Labels ?? {}, setting);
  if (misplaced) return `${misplaced} is a service's label, not a container's; use --label, or deploy.labels`;

  const present = familyIn(labels, setting);
  if (present.length === 0) return undefined;
  const unknown = present.find((label) => !setting.labels.includes(label));
  if (unknown) return `there is no label ${unknown}; use ${setting.labels.join(', ')}`;

  const { data, error } = setting.schema.safeParse(labels);
  const [issue] = error?.issues ?? [];
  if (!issue) return setting.clash?.(data, spec);
  const label = String(issue.path[0]);
  if (!(label in labels)) return `the label ${present[0]} needs ${label} too, which must be ${issue.message}`;
  return `the label ${label} must be ${issue.message}, not ${JSON.stringify(labels[label])}`;
}
