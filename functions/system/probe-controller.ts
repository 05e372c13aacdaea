import { z } from 'zod';
import { PROTOCOL_VERSION } from '../../core/protocol/agent.ts';
import { LAST_HOP } from '../../core/protocol/probe.ts';
import type { Context } from '../runtime/context.ts';
import type { Controller } from '../runtime/controller.ts';
import { defineController, onChange } from '../runtime/controller.ts';
import { partition } from '../store/partition.ts';

/** A new queue may take a second to become usable. */
const FIRST_DELAY_MS = 1000;

export const probes = partition<true>('probes');

/** Carries a probe of `starling doctor` one hop on. When its record has been deleted, or has expired, its queue goes. */
export const probeController: Controller<Context, { id: string; hop: number }> = defineController({
  name: 'probe',
  key: z.object({ id: z.string(), hop: z.int() }),
  watches: [onChange(probes, (_before, _after, { sk }) => [{ id: sk, hop: 0 }])],
  async reconcile({ store, queues }, { id, hop }) {
    if (!(await store.get(probes.at(id)))) {
      await queues.close(id);
      return {};
    }
    await queues.send(id, { protocol: PROTOCOL_VERSION, kind: 'resync', epoch: 0, version: hop });
    if (hop < LAST_HOP) await queues.wake(probeController.work({ id, hop: hop + 1 }), hop === 0 ? FIRST_DELAY_MS : 0);
    return {};
  },
});
