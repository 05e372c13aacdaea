import { distance } from 'fastest-levenshtein';
import type { ContainerSpec, Mount } from '../engine/container-spec.ts';
import type { PortConfig } from '../engine/service-spec.ts';
import { DriverOptions, OPTION_PREFIX, SWARM_OPTIONS } from './options.ts';
import { firstFault, nearest } from './values.ts';

/** Its message names the label and says what would be right. */
export class BadOption extends Error {}

const NAMES = [...Object.keys(DriverOptions.shape), ...SWARM_OPTIONS.keys()];

/** Whether the label is meant as an option, though its prefix may be a little off. */
export function isOptionLabel(label: string): boolean {
  const [, prefix = '', name = ''] = /^([^.]+\.[^.]+\.)(.*)$/s.exec(label.toLowerCase()) ?? [];
  return prefix === OPTION_PREFIX || (NAMES.includes(name) && distance(prefix, OPTION_PREFIX) <= 2);
}

function swarmSpelling(name: string): string | undefined {
  const [flag, stackKey] = SWARM_OPTIONS.get(name) ?? [];
  if (flag === undefined) return undefined;
  return [flag && `${flag} of docker service create`, stackKey && `"${stackKey}" in a stack file`]
    .filter(Boolean)
    .join(', or ');
}

function unknownOption(label: string): BadOption {
  const typed = label.split('.').slice(2).join('.');
  const meant = nearest(typed, NAMES);
  const swarm = swarmSpelling(meant);
  if (swarm === undefined) return new BadOption(`${label}: unknown option; did you mean ${OPTION_PREFIX}${meant}?`);
  const lead = typed === meant ? '' : `unknown option; did you mean ${meant}? `;
  return new BadOption(`${label}: ${lead}Swarm has a field for ${meant}, so it is no label; use ${swarm}`);
}

/** The options in a container's labels. Throws `BadOption` on one that is unknown or has a bad value. */
export function readOptions({ Labels = {} }: ContainerSpec = {}): DriverOptions {
  const given = Object.entries(Labels)
    .filter(([label]) => isOptionLabel(label))
    .map(([label, value]) => {
      const name = label.slice(OPTION_PREFIX.length);
      if (!label.startsWith(OPTION_PREFIX) || !Object.hasOwn(DriverOptions.shape, name)) throw unknownOption(label);
      return [name, value];
    });
  const { data, error } = DriverOptions.safeParse(Object.fromEntries(given));
  if (data) return data;
  const { key, message } = firstFault(error);
  throw new BadOption(`${OPTION_PREFIX}${key}: ${message}`);
}

/** For a spec that is already stored, which must not stop a controller. Its node rejects what cannot be read. */
export function storedOptions(container: ContainerSpec | undefined): DriverOptions {
  try {
    return readOptions(container);
  } catch (error) {
    if (error instanceof BadOption) return {};
    throw error;
  }
}

/** Everything that the user mounts, however it is spelled, in Swarm's form. */
export function everyMount(container: ContainerSpec = {}): Mount[] {
  const { mounts = [], volumes = [], volume_driver } = storedOptions(container);
  return [
    ...(container.Mounts ?? []).map((mount) => ({ ...mount, Type: mount.Type?.toLowerCase() || 'bind' })),
    ...mounts,
    ...volumes.map(({ source: Source, target: Target, modes }) => ({
      ...(Source.startsWith('/')
        ? { Type: 'bind', Source, Target }
        : { Type: 'volume', Source, Target, VolumeOptions: { DriverConfig: { Name: volume_driver } } }),
      ...(modes.includes('ro') && { ReadOnly: true }),
    })),
  ];
}

/** The keys by which `port_map` may name a port. The `docker` CLI cannot give a port a name. */
export function portKeys({ Name, PublishedPort }: PortConfig): string[] {
  return [Name, PublishedPort].filter(Boolean).map(String);
}

/** The published ports, with the container ports that `port_map` gives them. */
export function mappedPorts(ports: PortConfig[], container: ContainerSpec | undefined): PortConfig[] {
  const targets = new Map(Object.entries(storedOptions(container).port_map ?? {}));
  return ports.map((port) => {
    const TargetPort = portKeys(port)
      .map((key) => targets.get(key))
      .find(Boolean);
    return TargetPort ? { ...port, TargetPort } : port;
  });
}
