import pRetry from 'p-retry';
import { z } from 'zod';
import { type PortConfig, ServiceSpec } from '../../core/engine/service-spec.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Route } from '../client/cluster.ts';

// Swarm's own steps, in quick succession: no service may publish a port while the ingress network is removed and made
// again. The cluster holds each service's ports as its previous spec meanwhile, so an interruption loses none.

export type Ask = <T>(route: Route, reply: z.ZodType<T>) => Promise<T>;

const Texts = z.record(z.string(), z.string()).nullish();
const Network = z.object({ Id: z.string(), Name: z.string(), Ingress: z.boolean(), Options: Texts, Labels: Texts });
const Service = z.object({
  ID: z.string(),
  Version: z.object({ Index: z.number() }),
  Spec: ServiceSpec,
  Endpoint: ServiceSpec.shape.EndpointSpec,
  UpdateStatus: z.object({ State: z.string().optional() }).nullish(),
});
type Service = z.infer<typeof Service>;
/** Keeps the fields that only a newer control plane knows. */
const Editable = z.object({
  Version: Service.shape.Version,
  Spec: z.looseObject({ EndpointSpec: z.looseObject({}).nullish() }),
});
const Node = z.object({
  Description: z.object({
    Hostname: z.string(),
    Networking: z.object({ Overlay: z.boolean(), Encryption: z.boolean(), Missing: z.string().optional() }).optional(),
  }),
});

export interface Switchover {
  network: z.infer<typeof Network>;
  /** Those that publish an ingress port, with the ports that they are to get back. */
  services: { id: string; name: string; ports: PortConfig[] }[];
}

const isIngress = ({ PublishMode }: PortConfig): boolean => PublishMode !== 'host';

/** Nothing, if the ingress network is encrypted already. Throws if the change would break something. */
export async function planSwitchover(ask: Ask): Promise<Switchover | undefined> {
  const [networks, nodes, services] = await Promise.all([
    ask({ path: '/networks' }, z.array(Network)),
    ask({ path: '/nodes' }, z.array(Node)),
    ask({ path: '/services' }, z.array(Service)),
  ]);
  const network = networks.find(({ Ingress }) => Ingress);
  if (!network) {
    const create = 'docker network create --driver overlay --ingress --opt encrypted ingress';
    throw new Error(`There is no ingress network. Make one with \`${create}\`.`);
  }
  if (!/^(false|0)$/i.test(network.Options?.encrypted ?? 'false')) return undefined;

  const publishers = services.filter(({ Spec }) => Spec.EndpointSpec?.Ports?.some(isIngress));
  const obstacles = [
    ...nodes.flatMap(({ Description: { Hostname, Networking } }) =>
      Networking?.Overlay && !Networking.Encryption ? `Node ${Hostname} cannot encrypt: ${Networking.Missing}.` : [],
    ),
    ...publishers.flatMap((service) => obstacleIn(service) ?? []),
  ];
  if (obstacles.length > 0) throw new Error(`Nothing was changed. ${obstacles.join(' ')}`);
  return { network, services: publishers.map((it) => ({ id: it.ID, name: it.Spec.Name ?? '', ports: portsOf(it) })) };
}

function obstacleIn({ Spec: { Name, Mode }, UpdateStatus }: Service): string | undefined {
  if (Mode?.ReplicatedJob || Mode?.GlobalJob) return `The job ${Name} would run again; remove it or its ports first.`;
  if (/^(updating|paused|rollback_(started|paused))$/.test(UpdateStatus?.State ?? '')) {
    return `The update of ${Name} is unfinished; let it end, or roll it back.`;
  }
  return undefined;
}

/** The spec's ports, with the numbers that the cluster drew written in, or it would draw others. */
function portsOf({ Spec, Endpoint }: Service): PortConfig[] {
  return (Spec.EndpointSpec?.Ports ?? []).map((port, at) =>
    isIngress(port) ? { ...port, PublishedPort: Endpoint?.Ports?.[at]?.PublishedPort } : port,
  );
}

/** The services get their ports back whether or not the network could be replaced. */
export async function switchOver(ask: Ask, { network, services }: Switchover): Promise<void> {
  const closed: Switchover['services'] = [];
  const failures: string[] = [];
  try {
    for (const service of services) {
      closed.push(service);
      const onHosts = service.ports.filter((port) => !isIngress(port));
      await setPorts(ask, service.id, onHosts);
    }
    await replace(ask, network);
  } catch (error) {
    failures.push(`The ingress network was not encrypted: ${messageOf(error)}`);
  }
  for (const { id, name, ports } of closed) {
    // The second time makes the previous spec one with ports, for an update that fails and rolls itself back.
    await setPorts(ask, id, ports)
      .then(() => setPorts(ask, id, ports))
      .catch((error) => {
        failures.push(`If ${name} has no ports, run \`docker service rollback ${name}\`: ${messageOf(error)}`);
      });
  }
  if (failures.length > 0) throw new Error(failures.join('\n'));
}

/** The new one gets another subnet, since the old one's tasks keep theirs until they are replaced. */
async function replace(ask: Ask, { Id, Name, Labels, Options }: Switchover['network']): Promise<void> {
  await ask({ method: 'DELETE', path: `/networks/${Id}` }, z.unknown());
  const { 'com.docker.network.driver.overlay.vxlanid_list': _, ...given } = Options ?? {};
  const body = { Name, Driver: 'overlay', Ingress: true, Labels, Options: { ...given, encrypted: '' } };
  await ask({ method: 'POST', path: '/networks/create', body }, z.unknown());
}

async function setPorts(ask: Ask, id: string, Ports: PortConfig[]): Promise<void> {
  const update = async (): Promise<void> => {
    const { Spec, Version } = await ask({ path: `/services/${id}` }, Editable);
    const body = { ...Spec, EndpointSpec: { ...Spec.EndpointSpec, Ports } };
    await ask({ method: 'POST', path: `/services/${id}/update?version=${Version.Index}`, body }, z.unknown());
  };
  // The update before this one moves the service's version on as it runs.
  await pRetry(update, { retries: 8, minTimeout: 20, shouldRetry: ({ error }) => /sequence/.test(error.message) });
}
