import { type CallGrant, CallResult, type ControllerCall, VolumeReport } from '../../core/protocol/volumes.ts';
import { sameJson } from '../../core/util/collections.ts';
import { Id } from '../../core/util/ids.ts';
import { readBody } from '../http/body.ts';
import { notFound } from '../http/errors.ts';
import { agentRoute, type Route } from '../http/route.ts';
import { Conflict, retrying, type Stored } from '../store/store.ts';
import type { TasksContext } from '../tasks/context.ts';
import { capabilityOf } from './access.ts';
import { forgetAssignment, newsFor, tellNode } from './assignments.ts';
import { requisiteOf } from './decide.ts';
import { afterCall, afterReport } from './outcomes.ts';
import { type PendingCall, type Volume, volumeAssignments, volumes } from './records.ts';
import { secretValues } from './secrets.ts';

/** CSI allows a plugin 4 KiB of context. */
const MAX_RESULT_BYTES = 16 * 1024;

export function agentVolumeRoutes(context: TasksContext): Route[] {
  const { store, clock } = context;

  const pendingCall = async (
    id: string,
    callId: string,
    nodeId: string,
  ): Promise<[Stored<Volume>, PendingCall] | []> => {
    const stored = await store.get(volumes.at(checked(id)));
    const pending = stored?.value.call;
    return stored && pending?.id === callId && pending.nodeId === nodeId ? [stored, pending] : [];
  };

  return [
    agentRoute('POST', '/volumes/:id/report', 'agent.report', async (c, nodeId) => {
      const { value } = await readBody(c.req, VolumeReport);
      await retrying(context, () => recordReport(context, checked(c.req.param('id')), nodeId, value));
      return c.json({});
    }),
    agentRoute('POST', '/volumes/:id/calls/:call', 'agent.fetch', async (c, nodeId) => {
      const [stored, pending] = await pendingCall(c.req.param('id'), c.req.param('call'), nodeId);
      const startWithinMs = Math.max(0, (pending?.startBy ?? 0) - clock.now());
      const call = stored && pending && startWithinMs > 0 ? await callOf(context, stored.value, pending) : undefined;
      return c.json({ call, startWithinMs } satisfies CallGrant);
    }),
    agentRoute('PUT', '/volumes/:id/calls/:call', 'agent.report', async (c, nodeId) => {
      const { value } = await readBody(c.req, CallResult);
      const fits = Buffer.byteLength(JSON.stringify(value)) <= MAX_RESULT_BYTES;
      const result = fits ? value : { error: value.error ?? `the plugin's reply is over ${MAX_RESULT_BYTES} bytes` };
      await retrying(context, async () => {
        const [stored, pending] = await pendingCall(c.req.param('id'), c.req.param('call'), nodeId);
        if (!stored || !pending) return;
        const after = afterCall(stored.value, pending, result, clock.now());
        const news = pending.target && newsFor(pending.target, stored.value, after);
        const commit = store.begin();
        if (pending.target && news) await tellNode(store, commit, pending.target, news);
        commit.update(stored, after);
        await commit.apply();
      });
      return c.json({});
    }),
  ];
}

function checked(id: string): string {
  if (!Id.safeParse(id).success) throw notFound('volume', id);
  return id;
}

async function recordReport({ store }: TasksContext, id: string, nodeId: string, report: VolumeReport): Promise<void> {
  const [stored, assigned] = await Promise.all([
    store.get(volumes.at(id)),
    store.get(volumeAssignments(nodeId).at(id)),
  ]);
  const commit = store.begin();
  const after = stored && afterReport(stored.value, nodeId, report);
  if (stored && after && !sameJson(after, stored.value)) commit.update(stored, after);
  const hasLetGo = report.state === 'unpublished' && assigned?.value.publication === report.publication;
  if (hasLetGo && assigned.value.desired === 'unpublished') {
    // The volume was committed together with the request to let go, but may not show it yet.
    if (after?.publications[nodeId]?.state === 'published') throw new Conflict();
    await forgetAssignment(store, commit, nodeId, assigned);
  }
  await commit.apply();
}

async function callOf(
  context: TasksContext,
  volume: Volume,
  { method, target = '' }: PendingCall,
): Promise<ControllerCall> {
  const { driver, spec, created } = volume;
  const common = { driver, secrets: await secretValues(context, spec.Secrets ?? []) };
  const { volumeId = '', volumeContext = {} } = created ?? {};
  const { attachedTo: nodeId = '', readOnly = false } = volume.publications[target] ?? {};
  const capability = capabilityOf(volume);
  switch (method) {
    case 'create':
      return {
        ...common,
        method,
        name: volume.name,
        capability,
        parameters: volume.options,
        requiredBytes: spec.CapacityRange?.RequiredBytes,
        limitBytes: spec.CapacityRange?.LimitBytes,
        requisite: requisiteOf(volume),
        preferred: requisiteOf(volume, 'Preferred'),
      };
    case 'delete':
      return { ...common, method, volumeId };
    case 'publish':
      return { ...common, method, volumeId, nodeId, capability, readOnly, volumeContext };
    case 'unpublish':
      return { ...common, method, volumeId, nodeId };
  }
}
