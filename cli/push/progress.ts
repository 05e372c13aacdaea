import { clearScreenDown, moveCursor } from 'node:readline';

const REDRAW_MS = 100;
const PLAIN_LINE_MS = 5000;

/** A line for each node. On a terminal those of busy nodes are redrawn, and elsewhere they come now and then. */
export class Progress {
  readonly #out: NodeJS.WriteStream;
  readonly #busy = new Map<object, { line: string; shownAt: number }>();
  #drawn = 0;

  constructor(out: NodeJS.WriteStream) {
    this.#out = out;
  }

  update(node: object, line: string, isNewStep: boolean): void {
    const now = performance.now();
    const last = this.#busy.get(node);
    if (last && !isNewStep && now - last.shownAt < (this.#out.isTTY ? REDRAW_MS : PLAIN_LINE_MS)) return;
    this.#busy.set(node, { line, shownAt: now });
    this.#show(this.#out.isTTY ? '' : `${line}\n`);
  }

  finish(node: object, line: string): void {
    this.#busy.delete(node);
    this.#show(`${line}\n`);
  }

  #show(lasting: string): void {
    const out = this.#out;
    if (!out.isTTY) return void out.write(lasting);
    moveCursor(out, 0, -this.#drawn);
    clearScreenDown(out);
    // A line that wrapped would put the count out.
    const lines = [...this.#busy.values()].map(({ line }) => `${line.slice(0, (out.columns || 80) - 1)}\n`);
    out.write(lasting + lines.join(''));
    this.#drawn = lines.length;
  }
}
