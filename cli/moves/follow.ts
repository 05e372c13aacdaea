import type { TaskMove } from '../../core/protocol/moves.ts';
import { refusalInWords } from '../../core/protocol/refusals.ts';
import { type Clock, sleep, systemClock } from '../../core/util/clock.ts';
import { Refusal, Unreachable } from '../client/cluster.ts';
import { Progress } from '../push/progress.ts';
import { printable } from '../terminal/printable.ts';

const POLL_MS = 1000;

export interface MoveFlags {
  detach?: boolean;
  /** In milliseconds. */
  timeout: number;
  json?: boolean;
}

/** With `--json`, standard output is for the result alone. */
export const outputFor = ({ json }: MoveFlags): NodeJS.WriteStream => (json ? process.stderr : process.stdout);

export const routeOf = ({ Task, From, To }: TaskMove): string => printable(`${Task}: ${From}${To ? ` -> ${To}` : ''}`);

function blockerText({ Task, Blocker }: TaskMove): string | undefined {
  if (!Blocker) return undefined;
  const lines = [`${Task}: ${Blocker.Cause}`, ...(Blocker.Refusals ?? []).map(refusalInWords), Blocker.Fix];
  return lines.map(printable).join('\n  ');
}

/** A line for each move, redrawn on a terminal. Elsewhere a line is printed when it changes. A blocker is told once. */
class Board {
  readonly #progress: Progress;
  readonly #rows = new Map<string, { move: TaskMove; line?: string; told?: string }>();

  constructor(private readonly out: NodeJS.WriteStream) {
    this.#progress = new Progress(out);
  }

  show(moves: TaskMove[]): void {
    for (const [id, row] of this.#rows) {
      if (moves.some(({ TaskID }) => TaskID === id)) continue;
      this.#progress.finish(row, `${routeOf(row.move)}, done`);
      this.#rows.delete(id);
    }
    // More lines than the terminal has could not be redrawn.
    let room = this.out.isTTY ? (this.out.rows || 24) - 2 : Infinity;
    room -= [...this.#rows.values()].filter(({ line }) => line).length;
    for (const move of moves) {
      const row = Object.assign(this.#rows.get(move.TaskID) ?? { move }, { move });
      this.#rows.set(move.TaskID, row);
      const [line, blocker] = [`${routeOf(move)}, ${printable(move.Detail)}`, blockerText(move)];
      if (line !== row.line && (row.line || room-- > 0)) {
        this.#progress.update(row, line, true);
        row.line = line;
      }
      if (blocker && blocker !== row.told) this.#progress.finish({}, blocker);
      row.told = blocker ?? row.told;
    }
  }
}

interface Following<Status> {
  first: Status;
  read(): Promise<Status>;
  isOver(status: Status): boolean;
  out: NodeJS.WriteStream;
  timeoutMs: number;
}

/** Shows the moves until they are over or the time is up, and returns the last that it heard. */
export async function follow<Status extends { Moves: TaskMove[] }>(
  { first, read, isOver, out, timeoutMs }: Following<Status>,
  clock: Clock = systemClock,
): Promise<Status> {
  const board = new Board(out);
  const deadline = clock.now() + timeoutMs;
  let status = first;
  board.show(status.Moves);
  while (!isOver(status) && clock.now() < deadline) {
    await sleep(clock, Math.min(POLL_MS, deadline - clock.now()));
    try {
      status = await read();
    } catch (error) {
      // The moves outlast a restart of the control plane, so the wait does too.
      const mayPass = error instanceof Unreachable || (error instanceof Refusal && error.status >= 500);
      if (!mayPass || clock.now() >= deadline) throw error;
    }
    board.show(status.Moves);
  }
  return status;
}
