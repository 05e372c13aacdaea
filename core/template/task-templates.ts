import type { ContainerSpec, Mount } from '../engine/container-spec.ts';
import type { NodeDescription } from '../engine/node.ts';
import { taking } from './builtins.ts';
import { Budget, compile, render } from './render.ts';
import { asString, fromBytes, type Struct, TemplateError, toBytes } from './values.ts';

/** What a template can learn of the task that it is expanded for. */
export interface TaskFacts {
  service: { id: string; name: string; labels: Record<string, string> };
  node: { id: string } & Pick<NodeDescription, 'Hostname' | 'Platform'>;
  task: { id: string; name: string; slot: number | undefined };
}

/** What a templated secret or config can read besides: the task's files by target, and its environment. */
export interface PayloadSources {
  secret(target: string): Buffer | undefined;
  config(target: string): Buffer | undefined;
  env: string[];
}

/** Its message says where the template is and what is wrong, and gives away no secret. */
export class BadTemplate extends Error {}

function dataOf({ service, node, task }: TaskFacts): Struct {
  const Labels = new Map(Object.entries(service.labels).map(([key, value]) => [toBytes(key), toBytes(value)]));
  const { Architecture = '', OS = '' } = node.Platform;
  return {
    Service: { ID: service.id, Name: service.name, Labels },
    Node: { ID: node.id, Hostname: toBytes(node.Hostname), Platform: { Architecture, OS } },
    Task: { ID: task.id, Name: task.name, Slot: String(task.slot || node.id) },
  };
}

function explaining<T>(place: string, isDiscreet: () => boolean, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    throw new BadTemplate(`expanding ${place} failed: ${error.explain({ discreet: isDiscreet() })}`);
  }
}

type Expand = (place: string, text: string) => string;

/** Applies `expand` to each field that may hold a template. */
function mapTemplates(spec: ContainerSpec, expand: Expand): ContainerSpec {
  const variable = (entry: string): string => {
    const [name = ''] = entry.split('=', 1);
    return name + expand(`env ${name}`, entry.slice(name.length));
  };
  return {
    ...spec,
    Hostname: spec.Hostname && expand('hostname', spec.Hostname),
    Env: spec.Env?.map(variable),
    Mounts: spec.Mounts?.map((mount) => mapMount(mount, expand)),
  };
}

function mapMount(mount: Mount, expand: Expand): Mount {
  const { Source, Target, VolumeOptions: volume } = mount;
  const each = (place: string, map: Record<string, string> | undefined): Record<string, string> | undefined =>
    map && Object.fromEntries(Object.entries(map).map(([key, value]) => [key, expand(`${place} ${key}`, value)]));
  const driver = volume?.DriverConfig;
  return {
    ...mount,
    Source: Source && expand('mount source', Source),
    Target: Target && expand('mount target', Target),
    VolumeOptions: volume && {
      ...volume,
      Labels: each('volume label', volume.Labels),
      DriverConfig: driver && { ...driver, Options: each('volume option', driver.Options) },
    },
  };
}

export function hasTemplates(spec: ContainerSpec): boolean {
  let isFound = false;
  mapTemplates(spec, (_, text) => {
    isFound ||= text.includes('{{');
    return text;
  });
  return isFound;
}

export function expandContainer(spec: ContainerSpec, facts: TaskFacts): ContainerSpec {
  const data = dataOf(facts);
  const budget = new Budget();
  return mapTemplates(spec, (place, text) =>
    explaining(
      place,
      () => false,
      () => fromBytes(render(toBytes(text), data, {}, budget)),
    ),
  );
}

export interface Payload {
  kind: 'secret' | 'config';
  name: string;
  data: Buffer;
}

/** Only the syntax can be checked before a task names it. */
export function checkPayload({ kind, name, data }: Payload): void {
  explaining(
    `${kind} ${name}`,
    () => kind === 'secret',
    () => compile(data.toString('latin1'), ['secret', 'config', 'env']),
  );
}

export function expandPayload({ kind, name, data }: Payload, facts: TaskFacts, sources: PayloadSources): Buffer {
  let isSensitive = kind === 'secret';
  const file = (of: Payload['kind'], target: string): string => {
    const content = sources[of](fromBytes(target));
    if (!content) throw new TemplateError(`the task has no ${of} with that target`, target);
    isSensitive ||= of === 'secret';
    return content.toString('latin1');
  };
  const env = (variable: string): string => {
    const prefix = `${fromBytes(variable)}=`;
    return toBytes(sources.env.findLast((entry) => entry.startsWith(prefix))?.slice(prefix.length) ?? '');
  };
  const functions = {
    secret: taking(1, 1, (target) => file('secret', asString(target))),
    config: taking(1, 1, (target) => file('config', asString(target))),
    env: taking(1, 1, (variable) => env(asString(variable))),
  };
  return explaining(
    `${kind} ${name}`,
    () => isSensitive,
    () => Buffer.from(render(data.toString('latin1'), dataOf(facts), functions), 'latin1'),
  );
}
