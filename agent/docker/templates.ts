import pLimit from 'p-limit';
import type { NodeDescription } from '../../core/engine/node.ts';
import { DEFAULT_FILE_MODE, type FileKind, fileReferences, targetPath } from '../../core/engine/task-files.ts';
import {
  BadTemplate,
  expandContainer,
  expandPayload,
  hasTemplates,
  type TaskFacts,
} from '../../core/template/task-templates.ts';
import { containerNameOf, containerSpecOf, type Task, TaskFailure } from '../contracts/task.ts';
import type { SecretSource } from '../control-plane/client.ts';

const PARALLEL_FETCHES = 4;

/** It is called only for a task that has a template. */
export type DescribeNode = () => Promise<NodeDescription>;

/** A secret or a config, as its container is to see it. */
export interface TaskFile {
  path: string;
  uid: number;
  gid: number;
  mode: number;
  content: Buffer;
}

function factsOf(task: Task, { Hostname, Platform }: NodeDescription): TaskFacts {
  const { serviceId, serviceName, serviceLabels } = task.spec;
  return {
    service: { id: serviceId, name: serviceName, labels: serviceLabels },
    node: { id: task.nodeId, Hostname, Platform },
    task: { id: task.id, name: containerNameOf(task), slot: task.slot },
  };
}

function rejectingBadTemplates<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof BadTemplate ? new TaskFailure(error.message) : error;
  }
}

/** The task with the templates in its container's spec expanded. */
export async function expandTask(task: Task, describe: DescribeNode): Promise<Task> {
  const container = containerSpecOf(task);
  if (!hasTemplates(container)) return task;
  const facts = factsOf(task, await describe());
  const ContainerSpec = rejectingBadTemplates(() => expandContainer(container, facts));
  // A cluster volume is matched to its mount by the target.
  const volumes = task.volumes?.map((volume) => {
    const at = container.Mounts?.findIndex(({ Target }) => Target === volume.target) ?? -1;
    return { ...volume, target: ContainerSpec.Mounts?.[at]?.Target ?? volume.target };
  });
  return { ...task, volumes, spec: { ...task.spec, template: { ...task.spec.template, ContainerSpec } } };
}

/** Fetches the secrets and configs of an expanded task, and expands those that are templates. */
export async function fetchFiles(task: Task, secrets: SecretSource, describe: DescribeNode): Promise<TaskFile[]> {
  const container = containerSpecOf(task);
  const wanted = fileReferences(container).flatMap(({ file, ...rest }) => (file ? [{ ...rest, file }] : []));
  const fetched = await pLimit(PARALLEL_FETCHES).map(wanted, async (reference) => {
    const reply = await secrets.file(task.id, reference.id);
    if (!reply) throw new TaskFailure(`${reference.kind} not found: ${reference.name}`);
    return { ...reference, isTemplate: reply.isTemplate, data: Buffer.from(reply.data, 'base64') };
  });

  const facts = fetched.some(({ isTemplate }) => isTemplate) ? factsOf(task, await describe()) : undefined;
  const reader = (of: FileKind) => (target: string) =>
    fetched.find(({ kind, file }) => kind === of && file.Name === target)?.data;
  const sources = { secret: reader('secret'), config: reader('config'), env: container.Env ?? [] };
  return fetched.map(({ file, isTemplate, ...payload }) => ({
    path: targetPath(payload.kind, file),
    uid: Number(file.UID || 0),
    gid: Number(file.GID || 0),
    mode: (file.Mode ?? DEFAULT_FILE_MODE) & 0o777,
    content: facts && isTemplate ? rejectingBadTemplates(() => expandPayload(payload, facts, sources)) : payload.data,
  }));
}
