import pLimit from 'p-limit';
import { type ServiceProgress, StackProgress } from '../../core/protocol/progress.ts';
import { sleep } from '../../core/util/clock.ts';
import { sum } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import { judge, type Standing, type Target } from './judge.ts';
import { isTransient, persist, type Session, stackPath } from './session.ts';

const LOOK_MS = { least: 500, perTask: 5, most: 5000 };
const WRITES_AT_ONCE = 4;
/** A write is tried again if the service's version had moved on, or the control plane faltered. */
const WRITE_ATTEMPTS = 5;

export type Seen = ReadonlyMap<string, ServiceProgress>;

export interface Rollout {
  targets: Target[];
  /** Gives the service's ID. */
  write(name: string, current: ServiceProgress | undefined): Promise<string>;
  timeoutMs: number;
  /** Stops waiting once all is written. */
  detach: boolean;
}

export async function look(session: Session, forMs?: number): Promise<Seen> {
  const path = `${stackPath(session.name)}/progress`;
  const { Services } = await persist(session, () => session.api.call({ path }, StackProgress), forMs);
  return new Map(Services.map((service) => [service.Name, service]));
}

/** A look reads every task of the stack, so a large one is looked at less often. */
function pauseAfter(seen: Seen): number {
  const tasks = sum([...seen.values()], ({ Wanted }) => Wanted);
  return Math.min(Math.max(tasks * LOOK_MS.perTask, LOOK_MS.least), LOOK_MS.most);
}

/** Writes each service when its turn comes, and gives where they all stand when nothing is left to wait for, or time is up. */
export async function rollOut(session: Session, { targets, write, timeoutMs, detach }: Rollout): Promise<Standing[]> {
  const { clock, signal, reporter } = session;
  const deadline = clock.now() + timeoutMs;
  const attempts = new Map<Target, number>();

  const attempt = async (target: Target, current: ServiceProgress | undefined): Promise<void> => {
    try {
      const ID = await write(target.name, current);
      // The write named the version that was seen, so no other run came between.
      target.expected = { ID, Run: current ? current.Run + 1 : 0 };
      target.write = 'done';
    } catch (error) {
      const tried = (attempts.get(target) ?? 0) + 1;
      attempts.set(target, tried);
      if (!isTransient(error) || tried >= WRITE_ATTEMPTS) target.refusal = messageOf(error);
    }
  };

  for (;;) {
    signal.throwIfAborted();
    const seen = await look(session, deadline - clock.now());
    for (const { name, expected } of targets) {
      const progress = seen.get(name);
      if (expected && expected.Run === progress?.Run) expected.Fingerprint = progress.Fingerprint;
    }
    const standings = judge(targets, seen);
    reporter.show(standings);

    const inState = (...states: Standing['State'][]): Target[] =>
      targets.filter((_, at) => states.some((state) => state === standings[at]?.State));
    const awaited = inState('held', 'due', 'converging').filter((target) => !detach || target.write === 'pending');
    if (awaited.length === 0 || clock.now() >= deadline) return standings;

    const due = inState('due');
    await pLimit(WRITES_AT_ONCE).map(due, (target) => attempt(target, seen.get(target.name)));
    if (due.some((target) => target.write === 'done')) {
      // One that was written may have given up the port that another was refused.
      for (const target of targets) target.refusal = undefined;
    } else {
      await sleep(clock, pauseAfter(seen), signal);
    }
  }
}
