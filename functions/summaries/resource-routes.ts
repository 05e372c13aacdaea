import type { FileKind } from '../../core/engine/task-files.ts';
import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { PageQuery, pageOf } from '../../core/protocol/pages.ts';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import type { ResourceKind, ResourceSummary, ResourceUser } from '../../core/protocol/summaries/resources.ts';
import { isInScope } from '../access/scope.ts';
import { findNamed } from '../http/lookup.ts';
import { readQuery } from '../http/query.ts';
import { type Call, listRoute, objectRoute, type Route } from '../http/route.ts';
import { type Access, subjectOf } from '../http/subject.ts';
import { timeOf } from '../http/views.ts';
import { findNetwork, listNetworks, type ShownNetwork } from '../networks/find.ts';
import { driverOf } from '../networks/view.ts';
import { files, type StoredFile } from '../secrets/records.ts';
import type { ServicesContext } from '../services/context.ts';
import { seenServices } from '../services/find.ts';
import type { Service } from '../services/records.ts';
import { usersAmong } from '../services/references.ts';
import { values } from '../store/store.ts';
import { candidatesFor, clusterMountsOf } from '../volumes/choose.ts';
import { type Volume, volumes } from '../volumes/records.ts';

const USERS_IN_A_ROW = 3;
const USERS_ON_A_PAGE = 200;

interface Resource {
  id: string;
  name: string;
  labels: Record<string, string>;
  createdAt: number;
}

interface Reader<T extends Resource> {
  kind: ResourceKind;
  list(): Promise<T[]>;
  admit(access: Access, reference: string): Promise<T>;
  usersOf(resource: T, seen: { services: Service[]; volumes: Volume[] }): ResourceUser[];
  factsOf?(resource: T): Pick<ResourceSummary, 'Driver' | 'Subnet'>;
}

const asUser = ({ spec }: Service): ResourceUser => ({ Kind: 'service', Name: spec.Name ?? '' });

/** Networks, volumes, secrets and configs, each with what uses it. No value and no task is read. */
export function resourceSummaryRoutes(context: ServicesContext): Route[] {
  return [
    ...routesOf(context, networkReader(context)),
    ...routesOf(context, volumeReader(context)),
    ...routesOf(context, fileReader(context, 'secret')),
    ...routesOf(context, fileReader(context, 'config')),
  ];
}

function routesOf<T extends Resource>(context: ServicesContext, reader: Reader<T>): Route[] {
  const { kind } = reader;

  async function summariser(access: Call['var'], most: number): Promise<(resource: T) => ResourceSummary> {
    const [services, allVolumes] = await Promise.all([
      seenServices(context, access),
      kind === 'secret' ? volumeReader(context).list() : [],
    ]);
    const seen = {
      services: services.filter(({ removed }) => !removed),
      volumes: allVolumes.filter((volume) => access.sees(subjectOf('volume', volume))),
    };
    return (resource) => {
      const users = reader.usersOf(resource, seen).sort((a, b) => a.Name.localeCompare(b.Name));
      return {
        ID: resource.id,
        Name: resource.name,
        Stack: resource.labels[STACK_LABEL],
        CreatedAt: timeOf(resource.createdAt),
        ...reader.factsOf?.(resource),
        IsRemovable:
          resource.id !== HOST_NETWORK_ID && isInScope(access.principal, `${kind}.remove`, subjectOf(kind, resource)),
        UsedBy: users.slice(0, most),
        UserCount: users.length,
      };
    };
  }

  return [
    listRoute('GET', `/starling/summaries/${kind}s`, `${kind}.read`, async (c) => {
      const query = readQuery(c.req, PageQuery);
      const [all, summaryOf] = await Promise.all([reader.list(), summariser(c.var, USERS_IN_A_ROW)]);
      const seen = all.filter((each) => c.var.sees(subjectOf(kind, each))).sort((a, b) => a.name.localeCompare(b.name));
      const page = pageOf(seen, query, ({ name }) => name);
      return c.json({ ...page, Rows: page.Rows.map(summaryOf) });
    }),
    objectRoute('GET', `/starling/summaries/${kind}s/:id`, `${kind}.read`, async (c) => {
      const resource = await reader.admit(c.var, c.req.param('id'));
      return c.json((await summariser(c.var, USERS_ON_A_PAGE))(resource));
    }),
  ];
}

function networkReader(context: ServicesContext): Reader<ShownNetwork> {
  const isOn = ({ networks = [], spec }: Service, id: string): boolean =>
    networks.some((each) => each.id === id) || (spec.TaskTemplate?.Networks ?? []).some(({ Target }) => Target === id);
  return {
    kind: 'network',
    list: () => listNetworks(context),
    admit: (access, reference) => findNetwork(context, reference, access),
    usersOf: ({ id }, { services }) => services.filter((service) => isOn(service, id)).map(asUser),
    factsOf: (network) => ({ Driver: driverOf(network), Subnet: network.subnet }),
  };
}

function volumeReader({ store }: ServicesContext): Reader<Volume> {
  const mounts = ({ spec }: Service, volume: Volume): boolean =>
    clusterMountsOf(spec.TaskTemplate).some((mount) => candidatesFor(mount, [volume]).length > 0);
  return {
    kind: 'volume',
    list: async () => values(await store.list(volumes)).filter(({ removed }) => !removed),
    async admit(access, reference) {
      const admitting = { access, subjectOf: (volume: Volume) => subjectOf('volume', volume) };
      return (await findNamed(store, 'volume', volumes, reference, { admitting })).value;
    },
    usersOf: (volume, { services }) => services.filter((service) => mounts(service, volume)).map(asUser),
    factsOf: ({ driver }) => ({ Driver: driver }),
  };
}

function fileReader({ store }: ServicesContext, kind: FileKind): Reader<StoredFile> {
  return {
    kind,
    list: async () => values(await store.list(files(kind))),
    async admit(access, reference) {
      const admitting = { access, subjectOf: (file: StoredFile) => subjectOf(kind, file) };
      return (await findNamed(store, kind, files(kind), reference, { admitting })).value;
    },
    usersOf: (file, seen) => [
      ...usersAmong(seen.services, { ...file, kind }).map((Name): ResourceUser => ({ Kind: 'service', Name })),
      ...seen.volumes
        .filter(({ spec }) => spec.Secrets?.some(({ Secret }) => Secret === file.id))
        .map(({ name }): ResourceUser => ({ Kind: 'volume', Name: name })),
    ],
  };
}
