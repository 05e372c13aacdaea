import { isBefore, isTerminal, isWanted } from '../../core/engine/task-state.ts';
import type { Diagnosis, Problem } from '../../core/protocol/diagnosis.ts';
import { formatBytes } from '../../core/util/units.ts';
import { humanDuration } from '../http/durations.ts';
import { demandOf } from '../scheduler/demand.ts';
import { AWAITS_HOST } from '../scheduler/place.ts';
import { HELD } from '../services/pins.ts';
import { FAILURE_MEMORY_MS } from '../tasks/ledger-entries.ts';
import { holdFix, pinFix } from './pins.ts';
import { explainRefusals } from './refusals.ts';
import type { Surroundings, TaskFacts } from './state.ts';

type Finding = Omit<Problem, 'Task' | 'Severity'> & Partial<Pick<Problem, 'Severity'>>;

export const ago = (ms: number): string => `${humanDuration(ms).toLowerCase()} ago`;

const nameOf = ({ task, revision }: TaskFacts, { nodes }: Surroundings): string =>
  `${revision.serviceName}.${nodes.get(String(task.slot))?.description.Hostname ?? task.slot}`;

export function diagnoseTask(facts: TaskFacts, around: Surroundings): Diagnosis {
  const { id, status } = facts.task;
  const problem = problemOfTask(facts, around);
  return { Type: 'task', ID: id, Name: nameOf(facts, around), State: status.state, Problems: problem ? [problem] : [] };
}

/** It ended, and no one had asked it to. A service's task is meant to run on, so even an exit with 0 counts. */
export function hasFailed({ task: { status, iteration, evicted } }: TaskFacts): boolean {
  if (status.state === 'complete') return iteration === undefined;
  return (status.state === 'failed' || status.state === 'rejected') && !evicted;
}

/** Whether a failure still counts. A job's does for its whole run, since one attempt may take hours. */
export function isRecent({ task }: TaskFacts, now: number): boolean {
  return task.iteration !== undefined || now - (task.endedAt ?? task.updatedAt) < FAILURE_MEMORY_MS;
}

export function problemOfTask(facts: TaskFacts, around: Surroundings): Problem | undefined {
  const { task } = facts;
  const Node = around.nodes.get(task.nodeId ?? '')?.description.Hostname;
  const finding = isTerminal(task.status.state) ? ending(facts) : delay(facts, around);
  if (!finding) return undefined;
  const HasLog = ['exited', 'out-of-memory', 'unhealthy'].includes(finding.Kind);
  return { Severity: 'error', ...finding, Task: { ID: task.id, Name: nameOf(facts, around), Node, HasLog } };
}

const EXIT_CODES: Record<number, string> = {
  0: 'A service is meant to keep running. Keep its program in the foreground, or use `--mode replicated-job`.',
  126: 'That code means a command that cannot be run. Check its permissions in the image.',
  127: "That code means a command that was not found. Check the service's command against the image.",
  137: "That code means SIGKILL. If no one sent it, look for the out-of-memory killer in the node's kernel log.",
  139: 'That code means a segmentation fault. Check that the image suits the node.',
  143: 'That code means SIGTERM. Find out what stopped the container on its node.',
};

function ending(facts: TaskFacts): Finding | undefined {
  const { task, revision } = facts;
  const { state, error = '', container, oomKilled, healthOutput } = task.status;
  if (task.evicted) {
    return {
      Kind: 'rejected',
      Severity: 'notice',
      Cause: `The task was evicted: ${error}`,
      Fix: 'Nothing, if a node suits its replacement.',
    };
  }
  if (!hasFailed(facts)) return undefined;
  const limit = revision.template.Resources?.Limits?.MemoryBytes;
  if (oomKilled) {
    return {
      Kind: 'out-of-memory',
      Cause: `The task was killed for running out of memory, ${limit ? `at its limit of ${formatBytes(limit)}` : 'with no limit of its own'}.`,
      Fix: limit
        ? `Raise the limit with \`docker service update --limit-memory SIZE ${revision.serviceName}\`, or make the program use less.`
        : 'The node ran out. Give services --reserve-memory and --limit-memory, so that it is not overfilled.',
    };
  }
  if (error.includes('unhealthy container')) {
    return {
      Kind: 'unhealthy',
      Cause: 'The task failed its health check, and was stopped.',
      Fix: 'Fix the program or the check. If it is only slow to start, raise --health-start-period.',
      HealthOutput: healthOutput,
    };
  }
  if (state === 'complete' || error.startsWith('task: non-zero exit')) {
    const code = container?.exitCode ?? 0;
    // The engine does not always tell of the kill, when the container ends at once.
    if (code === 137 && limit) {
      const Fix = `That code means SIGKILL, most likely at its memory limit of ${formatBytes(limit)}. Raise --limit-memory, unless someone killed it.`;
      return { Kind: 'exited', Cause: 'The task exited with code 137.', Fix };
    }
    const Fix =
      EXIT_CODES[code] ?? `Read its log with \`docker service logs ${task.id}\`, and fix what stops the program.`;
    return { Kind: 'exited', Cause: `The task exited with code ${code}.`, Fix };
  }
  const known = KNOWN_ERRORS.find(({ pattern }) => pattern.test(error)) ?? OTHER_ERROR;
  return { Kind: known.Kind, Cause: `${known.lead}: ${error}`, Fix: known.Fix };
}

const VOLUME_FIX = "See `docker volume inspect`, and the log of the volume's plugin.";

/** By the words of the agent and the engine, which are all that an agent of any version sends. */
const KNOWN_ERRORS = [
  {
    pattern: /^(No such image|cannot pull|cannot load)/,
    Kind: 'image',
    lead: 'The node cannot get the image',
    Fix: 'Check its name and tag. For a private registry, run `docker login` and update the service with --with-registry-auth.',
  },
  {
    pattern: /address already in use|port is already allocated/,
    Kind: 'port-taken',
    lead: "Another program on the node holds the task's port",
    Fix: 'Stop that program, or publish another port. On the node, `ss -lntup` names it.',
  },
  { pattern: /^volume /, Kind: 'volume', lead: 'The task did not get its volume', Fix: VOLUME_FIX },
  {
    pattern: /^starting container failed/,
    Kind: 'start-failed',
    lead: 'The container did not start',
    Fix: "Check the service's command, user and mounts against the image.",
  },
] as const;

const OTHER_ERROR = {
  Kind: 'rejected',
  lead: 'The node could not run the task',
  Fix: "Change the service or the node to suit. The agent's log there may say more.",
} as const;

const STEPS: Partial<Record<TaskFacts['task']['status']['state'], string>> = {
  pending: 'is about to be given a node',
  preparing: 'is getting its image, networks and volumes',
  ready: 'waits for its restart delay, or for the task before it to stop',
  starting: 'is starting, or has yet to pass its health check',
};

type Refusals = ReturnType<typeof explainRefusals>;
const explained = new WeakMap<Surroundings['hosts'], Map<TaskFacts['revision'], Refusals>>();

/** A revision's pending tasks are all refused alike, so one reading of the nodes is asked about it only once. */
function refusalsOf(hosts: Surroundings['hosts'], revision: TaskFacts['revision']): Refusals {
  const known = explained.get(hosts) ?? new Map<TaskFacts['revision'], Refusals>();
  const refusals = known.get(revision) ?? explainRefusals(hosts, demandOf(revision));
  explained.set(hosts, known.set(revision, refusals));
  return refusals;
}

/** What keeps a task that has not ended from running. */
function delay({ task, revision }: TaskFacts, { nodes, hosts, now }: Surroundings): Finding | undefined {
  const { state, error } = task.status;
  const node = nodes.get(task.nodeId ?? '');
  if (node?.status.state === 'down') {
    const { Hostname } = node.description;
    return {
      Kind: 'node-down',
      Cause: `The task's node, ${Hostname}, is down.`,
      Fix: `See \`starling why ${Hostname}\`.`,
    };
  }
  if (!isWanted(task.desired)) return undefined;
  if (error === HELD && state === 'pending') {
    return { Kind: 'unplaced', Cause: `The task is ${error}.`, Fix: holdFix(revision.serviceName) };
  }
  if (error?.startsWith(AWAITS_HOST) && state === 'pending') {
    return { Kind: 'unplaced', Cause: `The task is ${error}.`, Fix: pinFix(revision.serviceName) };
  }
  if (error && state === 'pending') {
    const candidates = typeof task.slot === 'string' ? hosts.filter((host) => host.node.id === task.slot) : hosts;
    return {
      Kind: 'unplaced',
      Cause: `No node can take the task: ${error}`,
      ...refusalsOf(candidates, revision),
    };
  }
  if (error?.startsWith('volume ')) return { Kind: 'volume', Cause: `The task waits for ${error}`, Fix: VOLUME_FIX };
  if (!isBefore(state, 'running')) return undefined;
  if (error) return { Kind: 'stuck', Cause: `The node keeps trying to start the task: ${error}`, Fix: OTHER_ERROR.Fix };
  return {
    Kind: 'starting',
    Severity: 'notice',
    Cause: `The task was made ${ago(now - task.createdAt)}, and ${STEPS[state] ?? 'waits for its node to take it up'}.`,
    Fix: 'Wait.',
  };
}
