import {
  type CommandLine,
  EXEC_REQUEST,
  ExecItem,
  type ExecParams,
  SIGNAL_REQUEST,
  SignalItem,
  type SignalParams,
} from '../../core/protocol/exec.ts';
import { groupBy } from '../../core/util/collections.ts';
import type { Answer, Inbox } from '../requests/inbox.ts';
import type { Target } from './targets.ts';

/** Asks nodes for something, once, and tells how it goes. `isOver` when the reader has gone or time is up. */
export type Conversation = (inbox: Inbox, isOver: () => boolean) => AsyncGenerator<CommandLine>;

async function* answersIn(inbox: Inbox, isOver: () => boolean): AsyncGenerator<Answer> {
  for (; !isOver(); await inbox.pause()) {
    yield* inbox.collect();
    if (inbox.isSettled) return;
  }
}

export function exec(target: Target, among: number, command: string[]): Conversation {
  return async function* (inbox, isOver) {
    await inbox.ask(target.nodeId, EXEC_REQUEST, { taskId: target.id, command } satisfies ExecParams);
    yield { Task: target.name, Among: among };
    for await (const { items, end, isSilent } of answersIn(inbox, isOver)) {
      if (items.length === 0) yield {};
      for (const item of items.flatMap((json) => ExecItem.safeParse(json).data ?? [])) {
        if ('exitCode' in item) return yield { ExitCode: item.exitCode };
        yield item.stream === 'stdout' ? { Stdout: item.data } : { Stderr: item.data };
      }
      if (isSilent)
        return yield { Error: `node ${target.nodeId} does not answer; the command may or may not have run` };
      if (end) return yield { Error: `node ${target.nodeId}: ${end.error ?? 'the command gave no exit code'}` };
    }
    yield { Error: "the cluster's time limit for a stream has passed; the command may still be running" };
  };
}

export function sendSignal(targets: Target[], signal: string): Conversation {
  return async function* (inbox, isOver) {
    const byNode = groupBy(targets, ({ nodeId }) => nodeId);
    await Promise.all(
      [...byNode].map(([nodeId, own]) =>
        inbox.ask(nodeId, SIGNAL_REQUEST, { taskIds: own.map(({ id }) => id), signal } satisfies SignalParams),
      ),
    );
    const untold = new Set(targets);
    let signalled = 0;
    for await (const { nodeId, items, end, isSilent } of answersIn(inbox, isOver)) {
      if (items.length === 0) yield {};
      const told = new Map(items.flatMap((json) => SignalItem.safeParse(json).data ?? []).map((it) => [it.taskId, it]));
      const fallback = isSilent
        ? `node ${nodeId} does not answer; the signal may or may not have been sent`
        : end?.error;
      for (const target of byNode.get(nodeId) ?? []) {
        const outcome = told.get(target.id) ?? (fallback === undefined ? undefined : { error: fallback });
        if (outcome === undefined || !untold.delete(target)) continue;
        if (outcome.error === undefined) signalled++;
        yield { Task: target.name, Error: outcome.error };
      }
    }
    for (const { name } of untold) yield { Task: name, Error: 'its node did not say whether the signal was sent' };
    yield { ExitCode: signalled === targets.length ? 0 : 1 };
  };
}
