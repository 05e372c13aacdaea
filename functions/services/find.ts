import type { Subject } from '../http/action.ts';
import { notFound } from '../http/errors.ts';
import { findNamed, isId, isIdPrefix, theOnly } from '../http/lookup.ts';
import { type Access, subjectOf } from '../http/subject.ts';
import { type Stored, values } from '../store/store.ts';
import { handleInTaskId, handleOf } from '../tasks/ids.ts';
import { type Task, taskKey } from '../tasks/records.ts';
import type { ServicesContext } from './context.ts';
import { tasksOfServices } from './reads.ts';
import { type Service, services } from './records.ts';
import { servicesOfStack, stackAmong } from './stack-index.ts';

export const serviceSubject = ({ spec }: Pick<Service, 'spec'>): Subject =>
  subjectOf('service', { name: spec.Name ?? '', labels: spec.Labels });

/** The services that the caller sees, with those that are being removed. */
export async function seenServices(
  { store }: ServicesContext,
  { sees }: Access,
  handlePrefix?: string,
): Promise<Service[]> {
  const range = handlePrefix === undefined ? services : services.startingWith(handlePrefix);
  return values(await store.list(range)).filter((service) => sees(serviceSubject(service)));
}

/** The same, but only one stack's if a list's `label` filters name it. */
export async function seenInStack(context: ServicesContext, access: Access, labels: string[]): Promise<Service[]> {
  const stack = stackAmong(labels);
  if (stack === undefined) return seenServices(context, access);
  return (await servicesOfStack(context, stack)).filter((service) => access.sees(serviceSubject(service)));
}

/** For a service that is not the route's own object. */
export function findService({ store }: ServicesContext, reference: string): Promise<Stored<Service>> {
  return findNamed(store, 'service', services, reference, { keyOf: handleOf });
}

export function admitService({ store }: ServicesContext, access: Access, reference: string): Promise<Stored<Service>> {
  const admitting = { access, subjectOf: serviceSubject };
  return findNamed(store, 'service', services, reference, { keyOf: handleOf, admitting });
}

/** A task is of its service's present stack. Its revision may still name the one that the service was moved from. */
export async function admitFoundTask({ store }: ServicesContext, access: Access, task: Task): Promise<Task> {
  const owner = (await store.get(services.at(handleOf(task.serviceId))))?.value;
  const spec = owner?.id === task.serviceId ? owner.spec : {};
  access.admit(
    subjectOf('task', { name: `${spec.Name ?? task.serviceId}.${task.slot}.${task.id}`, labels: spec.Labels }),
  );
  return task;
}

export async function admitTask(context: ServicesContext, access: Access, reference: string): Promise<Task> {
  return admitFoundTask(context, access, await findTask(context, access, reference));
}

/** A task's name is `service.slot.id`. */
async function findTask(context: ServicesContext, access: Access, reference: string): Promise<Task> {
  const { store } = context;
  const id = /^[\w-]+\.\w+\.([0-9a-z]{25})$/.exec(reference)?.[1] ?? reference;
  if (isId(id)) {
    const task = await store.get(taskKey(id));
    return theOnly('task', reference, task ? [task.value] : []);
  }
  if (!isIdPrefix(id)) throw notFound('task', reference);
  const owners = await seenServices(context, access, handleInTaskId(id));
  const tasks = await tasksOfServices(
    store,
    owners.map((service) => handleOf(service.id)),
  );
  return theOnly(
    'task',
    reference,
    tasks.filter((task) => task.id.startsWith(id)),
  );
}
