import { storedOptions } from '../../core/driver/read-options.ts';
import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import { type FileReference, fileReferences } from '../../core/engine/task-files.ts';
import { isTerminal } from '../../core/engine/task-state.ts';
import { AUTH_SECRET, type FileReply, type LoginReply } from '../../core/protocol/agent.ts';
import { Id } from '../../core/util/ids.ts';
import { notFound } from '../http/errors.ts';
import { agentRoute, type Route } from '../http/route.ts';
import { files } from '../secrets/records.ts';
import { readValue } from '../secrets/vault.ts';
import { nameKey } from '../store/names.ts';
import { retrying } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import type { Revision } from '../tasks/records.ts';
import { taskKey } from '../tasks/records.ts';
import type { ServicesContext } from './context.ts';
import { services } from './records.ts';

/** The values that a node's own unfinished task names, and no others. */
export function agentSecretRoutes(context: ServicesContext): Route[] {
  const forOwnTask = <T>(nodeId: string, taskId: string, read: (revision: Revision) => Promise<T>): Promise<T> =>
    retrying(context, async () => {
      const task = Id.safeParse(taskId).success ? (await context.store.get(taskKey(taskId)))?.value : undefined;
      if (task?.nodeId !== nodeId || isTerminal(task.status.state)) throw notFound('live task', taskId);
      return read((await context.revisions.load([task]))(task));
    });

  return [
    agentRoute('GET', '/tasks/:task/files/:id', 'agent.fetch', async (c, nodeId) =>
      c.json(await forOwnTask(nodeId, c.req.param('task'), (own) => fileOf(context, own, c.req.param('id')))),
    ),
    agentRoute('GET', '/tasks/:task/login', 'agent.fetch', async (c, nodeId) =>
      c.json(await forOwnTask(nodeId, c.req.param('task'), (own) => loginOf(context, own))),
    ),
  ];
}

async function fileOf(context: ServicesContext, { template }: Revision, id: string): Promise<FileReply> {
  const named =
    id === AUTH_SECRET
      ? await authSecretOf(context, template)
      : fileReferences(template.ContainerSpec).find((reference) => reference.id === id);
  const file = named && (await context.store.get(files(named.kind).at(named.id)));
  if (!file) throw notFound(named?.kind ?? 'file', named?.name ?? id);
  return { data: (await readValue(context, named.id)).toString('base64'), isTemplate: file.value.isTemplate };
}

async function authSecretOf(
  { store }: ServicesContext,
  { ContainerSpec }: TaskTemplate,
): Promise<FileReference | undefined> {
  const name = storedOptions(ContainerSpec).auth;
  if (name === undefined) return undefined;
  const id = (await store.get(nameKey('secret', name)))?.value;
  return id === undefined ? undefined : { kind: 'secret', id, name, file: undefined };
}

function imageOf({ ContainerSpec, PluginSpec }: TaskTemplate = {}): string | undefined {
  return ContainerSpec?.Image || PluginSpec?.Remote;
}

/** While the service still runs the task's image, its present login is the freshest one for it. */
async function loginOf(context: ServicesContext, own: Revision): Promise<LoginReply> {
  const service = (await context.store.get(services.at(handleOf(own.serviceId))))?.value;
  const { login } =
    service && !service.removed && imageOf(service.spec.TaskTemplate) === imageOf(own.template) ? service : own;
  return login === undefined ? {} : { login: JSON.parse((await readValue(context, login)).toString()) };
}
