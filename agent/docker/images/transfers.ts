import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { jsonLines } from '../../../platform/json-lines.ts';
import { isRefusal } from '../../engine/engine.ts';
import { FetchFailure } from '../../engine/fetch-failure.ts';
import type { Scope } from '../../runtime/scope.ts';
import { unlessAborted } from '../../runtime/waiting.ts';

const STALL_MS = 2 * 60_000;
/** The containerd image store says nothing while it unpacks an archive. */
export const LOAD_STALL_MS = 30 * 60_000;
/** The last word on a layer that waits its turn: from the classic store, and from containerd's. */
const QUEUED = ['Waiting', 'Pulling fs layer'];

const Line = z.object({
  id: z.string().optional(),
  status: z.string().optional(),
  progressDetail: z.object({ current: z.number().optional() }).nullish(),
  stream: z.string().optional(),
  error: z.string().optional(),
  errorDetail: z.object({ message: z.string() }).optional(),
});

/** Asks the engine for a pull or a load. It calls `onProgress` for any progress that is not in the reply. */
export type Begin = (signal: AbortSignal, onProgress: () => void) => Promise<NodeJS.ReadableStream>;

interface Following {
  onProgress?: () => void;
  stallMs?: number;
}

/** Follows the engine's pulls and loads. One may take any time, as long as it moves. */
export class Transfers {
  readonly #scope: Scope;
  /** When any of them last did. */
  #movedAt = 0;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** Gives the text that the engine printed. Throws `FetchFailure`, or another error if the engine went away. */
  async follow(begin: Begin, signal: AbortSignal, { onProgress, stallMs = STALL_MS }: Following = {}): Promise<string> {
    const { clock } = this.#scope;
    const ending = new AbortController();
    const layers = new Map<string, { status: string; current: number | undefined }>();
    let cancelTimer = (): void => {};
    const watch = (): void => {
      cancelTimer();
      if (ending.signal.aborted) return;
      cancelTimer = clock.after(stallMs, () => {
        // The engine downloads only a few layers at once, and says nothing of those that wait their turn.
        const isQueued = [...layers.values()].some(({ status }) => QUEUED.includes(status));
        if (isQueued && clock.now() - this.#movedAt < stallMs) watch();
        else ending.abort(new FetchFailure(`no progress for ${stallMs / 1000} s`));
      });
    };
    const moved = (): void => {
      this.#movedAt = clock.now();
      watch();
      onProgress?.();
    };
    const read = async (): Promise<string> => {
      let printed = '';
      for await (const json of jsonLines(await begin(ending.signal, moved))) {
        const { id, status = '', progressDetail, stream = '', error, errorDetail } = Line.parse(json);
        const failure = errorDetail?.message ?? error;
        if (failure !== undefined) throw new FetchFailure(failure);
        printed += stream;
        if (id !== undefined) {
          const layer = { status, current: progressDetail?.current };
          // The containerd image store repeats itself ten times a second, however stuck the download is.
          if (isDeepStrictEqual(layers.get(id), layer)) continue;
          layers.set(id, layer);
        }
        moved();
      }
      return printed;
    };

    signal.throwIfAborted();
    watch();
    try {
      return await unlessAborted(unlessAborted(read(), ending.signal), signal);
    } catch (error) {
      throw isRefusal(error) ? FetchFailure.of(error) : error;
    } finally {
      cancelTimer();
      ending.abort();
    }
  }
}
