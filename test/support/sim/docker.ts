import type { NodeSpec } from '../../../core/engine/node.ts';
import type { ErrorReply, ServiceReply, ShownSpec, TaskReply } from '../../../core/engine/replies.ts';
import type { ServiceSpec } from '../../../core/engine/service-spec.ts';
import type { ReplyOf } from './reply-of.ts';

export interface Reply<Body = unknown> {
  status: number;
  headers: Headers;
  body: Body | ErrorReply;
}

/** A spec with the given fields on top of a plain one-replica service. */
export function serviceSpec(
  name: string,
  fields: ServiceSpec & { replicas?: number; image?: string } = {},
): ServiceSpec {
  const { replicas = 1, image = 'app:1', TaskTemplate: template, ...rest } = fields;
  return {
    Name: name,
    Mode: { Replicated: { Replicas: replicas } },
    TaskTemplate: { ...template, ContainerSpec: { Image: image, ...template?.ContainerSpec } },
    ...rest,
  };
}

/** The Engine API, as the docker CLI uses it. */
export class DockerClient {
  constructor(readonly send: (path: string, init: RequestInit) => Promise<Response>) {}

  async call<Method extends string, Path extends string>(
    method: Method,
    path: Path,
    body?: unknown,
    headers: Record<string, string> = {},
  ): Promise<Reply<ReplyOf<`${Method} ${Path}`>>> {
    const text = typeof body === 'string' ? body : JSON.stringify(body);
    const response = await this.send(path, { method, body: text, headers });
    const reply = await response.text();
    const isJson = response.headers.get('Content-Type') === 'application/json';
    return { status: response.status, headers: response.headers, body: isJson && reply ? JSON.parse(reply) : reply };
  }

  /** The body of a call that must succeed. */
  async ok<Method extends string, Path extends string>(
    method: Method,
    path: Path,
    body?: unknown,
    headers?: Record<string, string>,
  ): Promise<ReplyOf<`${Method} ${Path}`>> {
    const reply = await this.call(method, path, body, headers);
    if (reply.status >= 300) throw new Error(`${method} ${path}: ${reply.status} ${JSON.stringify(reply.body)}`);
    return reply.body as ReplyOf<`${Method} ${Path}`>;
  }

  get<Path extends string>(path: Path, filters?: Record<string, string[]>): Promise<ReplyOf<`GET ${Path}`>> {
    const query = filters ? `?filters=${encodeURIComponent(JSON.stringify(filters))}` : '';
    return this.ok('GET', (path + query) as Path);
  }

  async create(...spec: Parameters<typeof serviceSpec>): Promise<string> {
    return (await this.ok('POST', '/services/create', serviceSpec(...spec))).ID;
  }

  async update(name: string, edit: (spec: ShownSpec) => void, query = ''): Promise<void> {
    const { Spec, Version } = await this.get(`/services/${name}`);
    edit(Spec);
    await this.ok('POST', `/services/${name}/update?version=${Version.Index}${query}`, Spec);
  }

  scale(name: string, replicas: number): Promise<void> {
    return this.update(name, (spec) => Object.assign(spec.Mode.Replicated, { Replicas: replicas }));
  }

  setImage(name: string, image: string): Promise<void> {
    return this.update(name, (spec) => Object.assign(spec.TaskTemplate.ContainerSpec, { Image: image }));
  }

  rollBack(name: string): Promise<void> {
    return this.update(name, () => {}, '&rollback=previous');
  }

  async updateStatus(name: string): Promise<ServiceReply['UpdateStatus']> {
    return (await this.get(`/services/${name}`)).UpdateStatus;
  }

  /** The REPLICAS column of `docker service ls`. */
  async replicas(name: string): Promise<string> {
    const { ServiceStatus } = (await this.get('/services?status=true')).find(({ Spec }) => Spec.Name === name);
    return `${ServiceStatus.RunningTasks}/${ServiceStatus.DesiredTasks}`;
  }

  /** By slot, and oldest first within one. */
  async tasks(service: string, filters: Record<string, string[]> = {}): Promise<TaskReply[]> {
    const tasks = await this.get('/tasks', { service: [service], ...filters });
    return tasks.sort((a, b) => (a.Slot ?? 0) - (b.Slot ?? 0) || a.CreatedAt.localeCompare(b.CreatedAt));
  }

  async running(service: string): Promise<TaskReply[]> {
    return (await this.tasks(service, { 'desired-state': ['running'] })).filter((t) => t.Status.State === 'running');
  }

  async setHeartbeat(seconds: number): Promise<void> {
    const { Version, Spec } = await this.get('/swarm');
    const Dispatcher = { HeartbeatPeriod: seconds * 1e9 };
    await this.ok('POST', `/swarm/update?version=${Version.Index}`, { ...Spec, Dispatcher });
  }

  async updateNode(node: string, change: Partial<NodeSpec>): Promise<void> {
    const { Spec, Version } = await this.get(`/nodes/${node}`);
    await this.ok('POST', `/nodes/${node}/update?version=${Version.Index}`, { ...Spec, ...change });
  }
}

/** Sends an object's spec back just as an inspect gave it. */
export async function writeBack(docker: DockerClient, path: string, query = ''): Promise<unknown> {
  const { Spec, Version } = await docker.get(path + query);
  return docker.ok('POST', `${path}/update?version=${Version.Index}`, Spec);
}
