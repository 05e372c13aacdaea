import { RE2JS } from 're2js';
import { CONTAINER_STATES, type ContainerSummary } from '../../core/engine/container-summary.ts';
import { parseImageReference } from '../../core/engine/image-reference.ts';
import { badRequest } from '../http/errors.ts';
import { Filters } from '../http/query.ts';
import { healthOf, type TaskContainer } from './list-view.ts';

const FILTERS = [
  'ancestor',
  'before',
  'exited',
  'expose',
  'health',
  'id',
  'is-task',
  'isolation',
  'label',
  'name',
  'network',
  'publish',
  'since',
  'status',
  'volume',
] as const;
export type ContainerFilters = Filters<(typeof FILTERS)[number]>;

const LONGEST_PATTERN = 256;

export function readFilters(json: string | undefined): ContainerFilters {
  const filters = new Filters(json, FILTERS);
  filters.restrict('status', CONTAINER_STATES);
  filters.restrict('health', ['starting', 'healthy', 'unhealthy', 'none']);
  filters.restrict('is-task', ['true', 'false', '1', '0']);
  const code = filters.values('exited').find((value) => !/^-?\d{1,10}$/.test(value));
  if (code !== undefined) throw badRequest(`invalid filter 'exited=${code}': give an exit code, such as 137`);
  return filters;
}

/** All but `before` and `since`, which compare one container with another. */
export function matcherOf(filters: ContainerFilters): (container: TaskContainer, shown: ContainerSummary) => boolean {
  const names = filters.values('name').map(patternOf);
  const [published, exposed] = [filters.values('publish').map(portRange), filters.values('expose').map(portRange)];
  return (container, { Id, Names: [name = ''], Image, Labels, State, Ports, Mounts, NetworkSettings }) =>
    filters.begins('id', Id) &&
    filters.equals('status', State) &&
    filters.equals('health', healthOf(container)) &&
    filters.labelled('label', Labels) &&
    filters.allows('is-task', (value) => ['true', '1'].includes(value.toLowerCase())) &&
    filters.allows(
      'exited',
      (code) => State === 'exited' && Number(code) === container.task.status.container?.exitCode,
    ) &&
    filters.allows('ancestor', (wanted) => isSameImage(wanted, Image)) &&
    filters.allows('volume', (wanted) =>
      Mounts.some(({ Name, Source, Destination }) => wanted === (Name ?? Source) || wanted === Destination),
    ) &&
    filters.allows('network', (wanted) =>
      Object.entries(NetworkSettings.Networks).some(
        ([key, { NetworkID }]) => key === wanted || NetworkID.startsWith(wanted),
      ),
    ) &&
    (published.length + exposed.length === 0 ||
      Ports.some(
        ({ PublicPort = 0, PrivatePort, Type }) =>
          published.some((holds) => holds(PublicPort, Type)) || exposed.some((holds) => holds(PrivatePort, Type)),
      )) &&
    (names.length === 0 || names.some((pattern) => pattern.test(name) || pattern.test(name.slice(1))));
}

/** RE2 is the engine's own syntax, and no pattern can make it backtrack. */
function patternOf(text: string): RE2JS {
  if (text.length > LONGEST_PATTERN) throw badRequest(`invalid name filter: use at most ${LONGEST_PATTERN} characters`);
  try {
    return RE2JS.compile(text);
  } catch {
    throw badRequest(`invalid filter 'name=${text}': give part of a name, or a regular expression`);
  }
}

function portRange(text: string): (port: number, protocol: string) => boolean {
  const [, first, last = first, wanted = 'tcp'] = /^(\d{1,5})(?:-(\d{1,5}))?(?:\/(tcp|udp|sctp))?$/.exec(text) ?? [];
  if (first === undefined) throw badRequest(`invalid port filter '${text}': give one such as 80, 53/udp or 8000-8080`);
  return (port, protocol) => protocol === wanted && Number(first) <= port && port <= Number(last);
}

/** By name, since only a node knows an image's ID and parents. A service's image may be pinned to a digest as well. */
function isSameImage(wanted: string, actual: string): boolean {
  const [a, b] = [wanted, actual].map((text) => parseImageReference(text.replace(/^(docker\.io\/)?(library\/)?/, '')));
  if (!a || !b || a.registry !== b.registry || a.repository !== b.repository) return false;
  return a.digest ? a.digest === b.digest : (a.tag ?? 'latest') === (b.tag ?? 'latest');
}
