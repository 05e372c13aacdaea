import { setTimeout } from 'node:timers/promises';
import pRetry from 'p-retry';
import { z } from 'zod';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { isTerminal } from '../../core/engine/task-state.ts';
import { chunks } from '../../core/util/collections.ts';
import { randomId, secureRandom } from '../../core/util/ids.ts';
import { messageOf } from '../../core/util/log.ts';
import { Refusal } from '../client/cluster.ts';
import { framesOf } from '../client/log-frames.ts';
import { Ignored, type Swarm } from '../swarm/client.ts';
import { hostnameOf, type Snapshot, type SwarmFile, SwarmTask } from '../swarm/snapshot.ts';
import { printable } from '../terminal/printable.ts';

// Swarm shows a secret only to a task. So a service holds the secrets on the manager's own node, where its engine can
// run a command in the container. They pass from the task's tmpfs through that command's output, which is not logged.

export const HELPER_LABEL = 'starling.import-helper';
export const DEFAULT_HELPER_IMAGE = 'busybox:1.37';

const SECRETS_PER_HELPER = 100;
/** The task ends by itself, even if no one is left to remove its service. */
const LIFETIME_SECONDS = 120;
const START_WITHIN_MS = 180_000;
const POLL_MS = 200;
/** Each value comes after its length, so that any bytes survive and a short read shows. */
const PRINT_EACH = 'for file; do wc -c < "$file" && cat "$file" || exit 1; done';
const IMAGE_FIX = 'Name an image with sh, sleep, wc and cat that the manager has or can pull, with --helper-image.';

const Created = z.object({ ID: z.string() });
const filtered = (path: string, filters: object): string =>
  `${path}?filters=${encodeURIComponent(JSON.stringify(filters))}`;

export interface Reading {
  swarm: Swarm;
  snapshot: Pick<Snapshot, 'managerId' | 'nodes'>;
  image: string;
  signal: AbortSignal;
}

/** It first removes the helper of a run that was killed, even if there is nothing to read. */
export async function readSecrets(reading: Reading, secrets: SwarmFile[]): Promise<Map<string, Buffer>> {
  const { swarm, snapshot } = reading;
  await removeHelpers(swarm, HELPER_LABEL);
  const manager = snapshot.nodes.find(({ ID }) => ID === snapshot.managerId);
  if (secrets.length > 0 && manager && manager.Spec.Availability !== 'active') {
    throw new Error(
      `Secrets are read by a task on ${printable(hostnameOf(manager))}, whose availability is ${manager.Spec.Availability}. ` +
        'Name an active manager in --from, or make this one active for the import.',
    );
  }
  const values = new Map<string, Buffer>();
  for (const batch of chunks(secrets, SECRETS_PER_HELPER)) {
    for (const [id, value] of await readBatch(reading, batch)) values.set(id, value);
  }
  return values;
}

async function readBatch(reading: Reading, secrets: SwarmFile[]): Promise<Map<string, Buffer>> {
  const { swarm, signal } = reading;
  const run = randomId(secureRandom);
  signal.throwIfAborted();
  try {
    const { ID } = await swarm.call(
      { method: 'POST', path: '/services/create', body: helperSpec(reading, run, secrets) },
      Created,
    );
    const container = await containerOf(reading, ID);
    const ids = secrets.map((secret) => secret.ID);
    const Cmd = ['sh', '-c', PRINT_EACH, 'sh', ...ids.map((id) => `/run/secrets/${id}`)];
    const body = { Cmd, AttachStdout: true };
    const { Id } = await swarm.call(
      { method: 'POST', path: `/containers/${container}/exec`, body },
      z.object({ Id: z.string() }),
    );
    return valuesIn(await swarm.bytes({ method: 'POST', path: `/exec/${Id}/start`, body: { Detach: false } }), ids);
  } finally {
    // By its label, since the reply that had its ID may have been lost.
    await removeHelpers(swarm, `${HELPER_LABEL}=${run}`);
  }
}

function helperSpec({ snapshot, image }: Reading, run: string, secrets: SwarmFile[]): ServiceSpec {
  return {
    Name: `starling-import-${run.slice(0, 8)}`,
    Labels: { [HELPER_LABEL]: run },
    Mode: { Replicated: { Replicas: 1 } },
    TaskTemplate: {
      ContainerSpec: {
        Image: image,
        Command: ['sleep', String(LIFETIME_SECONDS)],
        User: '0',
        CapabilityDrop: ['ALL'],
        StopSignal: 'SIGKILL',
        Healthcheck: { Test: ['NONE'] },
        Secrets: secrets.map(({ ID, Spec }) => ({
          SecretID: ID,
          SecretName: Spec.Name,
          File: { Name: ID, UID: '0', GID: '0', Mode: 0o400 },
        })),
      },
      LogDriver: { Name: 'none' },
      RestartPolicy: { Condition: 'none' },
      Placement: { Constraints: [`node.id==${snapshot.managerId}`] },
    },
  };
}

async function containerOf({ swarm, image, signal }: Reading, serviceId: string): Promise<string> {
  const path = filtered('/tasks', { service: [serviceId] });
  for (const deadline = Date.now() + START_WITHIN_MS; ; await setTimeout(POLL_MS, undefined, { signal })) {
    const [task] = await swarm.call({ path }, z.array(SwarmTask));
    const { State = 'new', Err = `it is ${State}`, ContainerStatus } = task?.Status ?? {};
    if (State === 'running' && ContainerStatus?.ContainerID) return ContainerStatus.ContainerID;
    if (isTerminal(State) || Date.now() > deadline) {
      throw new Error(`The task that reads the secrets did not start from ${image}: ${printable(Err)}. ${IMAGE_FIX}`);
    }
  }
}

/** Its error quotes none of the output. */
export function valuesIn(stream: Buffer, ids: string[]): Map<string, Buffer> {
  let rest = Buffer.concat(framesOf(stream).frames.flatMap((frame) => (frame.stream === 'stdout' ? frame.bytes : [])));
  return new Map(
    ids.map((id) => {
      const [header, digits] = /^ *(\d+)\n/.exec(rest.toString('latin1', 0, 32)) ?? [];
      const end = (header?.length ?? 0) + Number(digits);
      if (!header || end > rest.length) throw new Error(`The secrets did not arrive whole. ${IMAGE_FIX}`);
      const value = rest.subarray(header.length, end);
      rest = rest.subarray(end);
      return [id, value];
    }),
  );
}

/** It tries again, since the Ctrl-C that stops an import ends its ssh too. */
async function removeHelpers(swarm: Swarm, label: string): Promise<void> {
  const remove = async (): Promise<void> => {
    for (const { ID } of await swarm.call({ path: filtered('/services', { label: [label] }) }, z.array(Created))) {
      await swarm.call({ method: 'DELETE', path: `/services/${ID}` }, Ignored).catch((error) => {
        if (!(error instanceof Refusal && error.status === 404)) throw error;
      });
    }
  };
  await pRetry(remove, { retries: 3, minTimeout: POLL_MS }).catch((error) => {
    throw new Error(
      `${messageOf(error)}\nA service starling-import-* may be left on the Swarm. The next import removes it.`,
    );
  });
}
