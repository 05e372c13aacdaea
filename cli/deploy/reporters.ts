import { Listr } from 'listr2';
import { printable } from '../terminal/printable.ts';
import type { Standing } from './judge.ts';
import type { Reporter } from './session.ts';

export interface Display extends Reporter {
  /** Ends the progress, so that other text can follow. */
  close(): Promise<void>;
}

function lineOf({ Name, State, Message }: Standing): string {
  return printable(`${Name}: ${State === 'converged' || State === 'failed' ? `${State}, ` : ''}${Message}`);
}

/** A line whenever a service's standing changes. */
export function plainDisplay(out: NodeJS.WritableStream): Display {
  const shown = new Map<string, string>();
  const say = (text: string): void => void out.write(`${text.split('\n').map(printable).join('\n')}\n`);
  return {
    say,
    warn: (text) => console.error(`warning: ${printable(text)}`),
    show(standings) {
      for (const standing of standings.filter(({ State }) => State !== 'due')) {
        const line = lineOf(standing);
        if (shown.get(standing.Name) !== line) say(line);
        shown.set(standing.Name, line);
      }
    },
    close: async () => undefined,
  };
}

/** A line for each service, redrawn in place. What is said meanwhile appears when it closes. */
export function liveDisplay(): Display {
  let latest: Standing[] = [];
  let isOver = false;
  let drawing: Promise<unknown> | undefined;
  const waiting: (() => void)[] = [];
  const wake = (): void => {
    for (const resolve of waiting.splice(0)) resolve();
  };

  const follow = async (at: number, task: { title: string; skip(title: string): void }): Promise<void> => {
    for (let standing = latest[at]; standing; standing = latest[at]) {
      task.title = lineOf(standing);
      if (standing.State === 'converged') return;
      if (isOver && standing.State === 'failed') throw new Error(task.title);
      if (isOver) return task.skip(task.title);
      await new Promise<void>((resolve) => waiting.push(resolve));
    }
  };

  return {
    ...plainDisplay(process.stdout),
    show(standings) {
      latest = standings;
      drawing ??= new Listr(
        standings.map((standing, at) => ({ title: lineOf(standing), task: (_, task) => follow(at, task) })),
        { concurrent: true, exitOnError: false, registerSignalListeners: false },
      ).run();
      wake();
    },
    async close() {
      isOver = true;
      wake();
      await drawing;
    },
  };
}
