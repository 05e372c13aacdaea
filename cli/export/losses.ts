import { OPTION_PREFIX } from '../../core/driver/options.ts';
import { everyMount } from '../../core/driver/read-options.ts';
import type { Mount } from '../../core/engine/container-spec.ts';
import { familiarName } from '../../core/engine/image-pin.ts';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { hasLocalIngress } from '../../core/protocol/ingress.ts';
import { hasReadOnlySocket } from '../../core/protocol/socket.ts';
import { isContainer, unique } from '../../core/util/collections.ts';
import type { LiveStack } from './live-stack.ts';
import { MOUNT_LABELS } from './service.ts';

/** What becomes of a service with a label that starts so. The labels stay in the file, where Swarm ignores them. */
const POLICIES = {
  'starling.cron': 'Swarm has no schedules',
  'starling.autoscale': "Swarm does not autoscale, so it keeps today's replicas",
  'starling.on-disconnect': 'Swarm replaces the tasks of a node that it cannot reach',
};

/** How the service will differ in Swarm. */
export function lossesOf(spec: ServiceSpec, { pushedImages }: LiveStack): string[] {
  const { Labels = {}, TaskTemplate: { ContainerSpec: container = {}, Networks = [] } = {} } = spec;
  const options = Object.keys(container.Labels ?? {}).filter(
    (label) => label.startsWith(OPTION_PREFIX) && !MOUNT_LABELS.includes(label),
  );
  const fields = fieldsWithNoKey(spec);
  const blank = (container.Env ?? []).filter((entry) => /^[^=]*=?$/.test(entry)).map((entry) => entry.replace('=', ''));
  const image = familiarName(container.Image ?? '');
  const isPushed = pushedImages.some((name) => familiarName(name) === image);
  return [
    ...Object.entries(POLICIES).map(([stem, loss]) => Object.keys(Labels).some((key) => key.startsWith(stem)) && loss),
    hasReadOnlySocket(Labels) &&
      "Swarm has no read-only socket, so a task that mounts Docker's socket controls its host",
    hasLocalIngress(Labels) &&
      "Swarm's ingress hides the client's address, so publish with `mode: host` there to keep it",
    options.length > 0 && `Swarm ignores ${options.join(', ')}`,
    fields.length > 0 && `a stack file has no key for ${fields.join(', ')}`,
    blank.length > 0 && `the shell that deploys fills in an empty variable, so unset ${blank.join(', ')} there`,
    Networks.length === 0 && "it has no network, and a stack file puts it on the stack's default one",
    isPushed && `${image} was pushed to the nodes, and Swarm needs it on every host or in a registry`,
  ].filter((loss) => loss !== false);
}

const isSet = (value: unknown): boolean => (isContainer(value) ? Object.values(value).some(isSet) : Boolean(value));

const setIn = (fields: object = {}, prefix = ''): string[] =>
  Object.entries(fields).flatMap(([name, value]) => (isSet(value) ? prefix + name : []));

function fieldsWithNoKey({ TaskTemplate = {}, Mode, EndpointSpec }: ServiceSpec): string[] {
  const { ContainerSpec: container = {}, Resources = {} } = TaskTemplate;
  const { MaxConcurrent = 1, TotalCompletions = MaxConcurrent } = Mode?.ReplicatedJob ?? {};
  return unique([
    ...setIn(container.Privileges, 'Privileges.'),
    ...everyMount(container).flatMap(mountFieldsWithNoKey),
    ...setIn({
      Groups: container.Groups,
      'DNSConfig.Options': container.DNSConfig?.Options,
      'Configs.Runtime': container.Configs?.some(({ Runtime }) => Runtime),
      SwapBytes: Resources.SwapBytes !== undefined,
      MemorySwappiness: Resources.MemorySwappiness !== undefined,
      NamedResourceSpec: Resources.Reservations?.GenericResources?.map((each) => each.NamedResourceSpec),
      MaxConcurrent: MaxConcurrent < TotalCompletions,
      'Ports.Name': EndpointSpec?.Ports?.map(({ Name }) => Name),
    }),
  ]);
}

function mountFieldsWithNoKey({
  Type,
  Source,
  BindOptions,
  TmpfsOptions,
  ImageOptions,
  VolumeOptions,
}: Mount): string[] {
  return [
    ...setIn({ ...BindOptions, Propagation: undefined }, 'BindOptions.'),
    ...setIn({ ...TmpfsOptions, SizeBytes: undefined }, 'TmpfsOptions.'),
    ...setIn(ImageOptions, 'ImageOptions.'),
    ...(Type === 'volume' && !Source ? setIn(VolumeOptions, "an anonymous volume's ") : []),
  ];
}
