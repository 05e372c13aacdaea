import { OPTION_PREFIX } from '../../core/driver/options.ts';
import { everyMount } from '../../core/driver/read-options.ts';
import type { ContainerSpec } from '../../core/engine/container-spec.ts';
import { type FileKind, fileReferences } from '../../core/engine/task-files.ts';
import { unique } from '../../core/util/collections.ts';
import { unlessEmpty } from '../deploy/compose/values.ts';
import type { SwarmService } from '../swarm/snapshot.ts';
import { deploySection } from './deploy-section.ts';
import { type Draft, ownLabels } from './draft.ts';
import { fileOf, mountOf, networksOf } from './objects.ts';
import { duration } from './values.ts';

/** Swarm would ignore these labels and start without the data, so they become plain mounts. */
export const MOUNT_LABELS = ['mounts', 'volumes', 'volume_driver'].map((option) => OPTION_PREFIX + option);

export function serviceEntry(service: SwarmService, draft: Draft): object {
  const { Name, TaskTemplate: template = {}, EndpointSpec } = service.Spec;
  const { ContainerSpec: container = {}, LogDriver: log } = template;
  const files = (wanted: FileKind): object[] =>
    fileReferences(container).flatMap((each) => (each.kind === wanted && each.file ? fileOf(each, draft) : []));
  const ports = (EndpointSpec?.Ports ?? []).map((port) => ({
    target: port.TargetPort,
    published: port.PublishedPort || undefined,
    protocol: port.Protocol || undefined,
    mode: port.PublishMode || undefined,
  }));
  return {
    ...containerKeys(container, draft),
    ports: unlessEmpty(ports),
    networks: networksOf(template, draft.shortName(Name), draft),
    volumes: unlessEmpty(everyMount(container).map((mount) => mountOf(mount, draft))),
    secrets: unlessEmpty(files('secret')),
    configs: unlessEmpty(files('config')),
    logging: log && { driver: log.Name || undefined, options: unlessEmpty(log.Options) },
    deploy: deploySection(service, draft),
  };
}

function containerKeys(container: ContainerSpec, draft: Draft): object {
  const { Healthcheck: check, DNSConfig: dns, Env = [], Ulimits = [], Hosts = [] } = container;
  const variables = Env.map((entry) => entry.split(/=(.*)/s)).map(([name, value = null]) => [name, value]);
  const limits = Ulimits.map(({ Name, Soft = 0, Hard = 0 }) => [Name, { soft: Soft, hard: Hard }]);
  return {
    image: container.Image,
    entrypoint: unlessEmpty(container.Command),
    command: unlessEmpty(container.Args),
    environment: unlessEmpty(Object.fromEntries(variables)),
    labels: ownLabels(container.Labels, ...MOUNT_LABELS),
    hostname: container.Hostname || undefined,
    working_dir: container.Dir || undefined,
    user: container.User || undefined,
    init: container.Init,
    tty: container.TTY || undefined,
    stdin_open: container.OpenStdin || undefined,
    read_only: container.ReadOnly || undefined,
    isolation: container.Isolation === 'default' ? undefined : container.Isolation || undefined,
    stop_signal: container.StopSignal || undefined,
    stop_grace_period: duration(container.StopGracePeriod),
    healthcheck: check && {
      test: unlessEmpty(check.Test),
      interval: duration(check.Interval || undefined),
      timeout: duration(check.Timeout || undefined),
      start_period: duration(check.StartPeriod || undefined),
      start_interval: draft.since(12, duration(check.StartInterval || undefined)),
      retries: check.Retries || undefined,
    },
    extra_hosts: distinct(Hosts.flatMap(hostEntries)),
    dns: distinct(dns?.Nameservers),
    dns_search: distinct(dns?.Search),
    sysctls: unlessEmpty(container.Sysctls),
    cap_add: distinct(container.CapabilityAdd),
    cap_drop: distinct(container.CapabilityDrop),
    ulimits: unlessEmpty(Object.fromEntries(limits)),
    oom_score_adj: draft.since(13, container.OomScoreAdj),
  };
}

/** The format refuses a list that repeats itself. */
const distinct = (items: string[] = []): string[] | undefined => unlessEmpty(unique(items));

/** From a line of a hosts file to `NAME:ADDRESS`. */
function hostEntries(line: string): string[] {
  const [address, ...names] = line.trim().split(/\s+/);
  return names.map((name) => `${name}:${address}`);
}
