import { hash } from 'node:crypto';
import type { Source } from '../../../cli/deploy/writer.ts';
import { STACK_LABEL } from '../../../core/protocol/stacks.ts';

/** A service in few words. The names of networks, secrets and configs are those within its stack. */
interface Outline {
  image: string;
  mode?: object;
  replicas?: number;
  /** Cores and MiB. */
  reserves?: [number, number];
  ports?: [published: number, target: number][];
  env?: string[];
  labels?: Record<string, string>;
  constraints?: string[];
  secrets?: string[];
  configs?: string[];
  /** The name of a cluster volume, and where it is mounted. */
  volume?: [string, string];
  restart?: object;
}

type Files = Record<string, string>;

const SECOND = 1e9;

function stackOf(stack: string, services: Record<string, Outline>, secrets: Files = {}, configs: Files = {}): Source {
  const Labels = { [STACK_LABEL]: stack };
  const contentsOf = (files: Files) =>
    new Map(Object.entries(files).map(([name, text]) => [`${stack}_${name}`, Buffer.from(text)]));
  const contents = { secret: contentsOf(secrets), config: contentsOf(configs) };
  const listed = (files: Map<string, Buffer>) =>
    [...files].map(([Name, content]) => ({ Name, Labels, Sha256: hash('sha256', content) }));
  return {
    contents,
    stack: {
      Networks: [{ Name: `${stack}_default`, Driver: 'overlay', Labels }],
      Volumes: [],
      Secrets: listed(contents.secret),
      Configs: listed(contents.config),
      Services: Object.entries(services).map(([name, each]) => ({ Spec: specOf(stack, name, each), DependsOn: [] })),
    },
  };
}

function specOf(stack: string, name: string, outline: Outline) {
  const { image, replicas = 1, reserves: [cores, mib] = [0.1, 128], ports = [], volume } = outline;
  const file = (Name: string) => ({ Name, UID: '0', GID: '0', Mode: 0o444 });
  return {
    Name: `${stack}_${name}`,
    Labels: { [STACK_LABEL]: stack, 'com.docker.stack.image': image, ...outline.labels },
    Mode: outline.mode ?? { Replicated: { Replicas: replicas } },
    UpdateConfig: replicas > 1 ? { Parallelism: 1, Delay: 4 * SECOND, Order: 'start-first' } : undefined,
    EndpointSpec: { Ports: ports.map(([PublishedPort, TargetPort]) => ({ PublishedPort, TargetPort })) },
    TaskTemplate: {
      ContainerSpec: {
        Image: image,
        Labels: { [STACK_LABEL]: stack },
        Env: outline.env,
        Privileges: {},
        Secrets: outline.secrets?.map((each) => ({ SecretName: `${stack}_${each}`, File: file(each) })),
        Configs: outline.configs?.map((each) => ({ ConfigName: `${stack}_${each}`, File: file(`/etc/${each}`) })),
        Mounts: volume && [{ Type: 'cluster', Source: volume[0], Target: volume[1] }],
      },
      Networks: [{ Target: `${stack}_default`, Aliases: [name] }],
      Placement: { Constraints: outline.constraints },
      RestartPolicy: outline.restart,
      Resources: {
        Reservations: { NanoCPUs: cores * 1e9, MemoryBytes: mib * 2 ** 20 },
        Limits: { MemoryBytes: 2 * mib * 2 ** 20 },
      },
    },
  };
}

export const VOLUMES = ['shop-db', 'metrics'];

export const shop = (webImage: string): Source =>
  stackOf(
    'shop',
    {
      web: {
        image: webImage,
        replicas: 6,
        reserves: [0.5, 512],
        ports: [[8080, 3000]],
        env: ['API_URL=http://api:8080'],
      },
      api: {
        image: 'example/api:1.18.2',
        replicas: 3,
        reserves: [0.5, 768],
        env: ['DB_HOST=db', 'LOG_FORMAT=json'],
        secrets: ['db_password', 'payments_key'],
        labels: { 'starling.autoscale.min': '3', 'starling.autoscale.max': '8', 'starling.autoscale.cpu': '70%' },
      },
      db: {
        image: 'postgres:17',
        reserves: [1, 2048],
        secrets: ['db_password'],
        volume: ['shop-db', '/var/lib/postgresql/data'],
      },
      cache: { image: 'redis:8', reserves: [0.25, 512] },
      backup: {
        image: 'example/backup:1.2',
        mode: { ReplicatedJob: {} },
        restart: { Condition: 'none' },
        secrets: ['db_password'],
        labels: { 'starling.cron': '*/5 * * * *' },
      },
    },
    { db_password: 'not a real password', payments_key: 'not a real key' },
  );

export const EDGE = stackOf(
  'edge',
  {
    proxy: { image: 'traefik:v3.5', replicas: 2, reserves: [0.25, 256], ports: [[443, 443]], configs: ['traefik.yml'] },
  },
  {},
  { 'traefik.yml': 'entryPoints:\n  websecure:\n    address: ":443"\nproviders:\n  swarm: {}\n' },
);

export const MONITORING = stackOf(
  'monitoring',
  {
    prometheus: {
      image: 'prom/prometheus:v3.5.0',
      reserves: [0.5, 1024],
      configs: ['prometheus.yml'],
      volume: ['metrics', '/prometheus'],
    },
    grafana: { image: 'grafana/grafana:12.1.0', reserves: [0.25, 256], ports: [[3000, 3000]] },
    exporter: { image: 'prom/node-exporter:v1.9.1', mode: { Global: {} } },
  },
  {},
  { 'prometheus.yml': 'global:\n  scrape_interval: 30s\n' },
);

/** One service crashes as it starts, and no node suits the other. */
export const BACK_OFFICE = stackOf('backoffice', {
  mailer: { image: 'example/mailer:0.9.1', restart: { Delay: 10 * SECOND } },
  recommender: { image: 'example/recommender:3.0', reserves: [2, 4096], constraints: ['node.labels.gpu==true'] },
  reports: { image: 'example/reports:5.2', replicas: 2 },
});
