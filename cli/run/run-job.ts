import pLimit from 'p-limit';
import { LogCursor } from '../../core/protocol/log-cursor.ts';
import { RunReport, StartedRun } from '../../core/protocol/runs.ts';
import { sleep } from '../../core/util/clock.ts';
import { messageOf } from '../../core/util/log.ts';
import { type Frame, framesOf } from '../client/log-frames.ts';
import { type Api, type Patience, persist } from '../deploy/session.ts';

const LOOK_MS = 500;
const LOGS_AT_ONCE = 8;

/** All that `starling run` reaches the world through, so that it can be simulated. */
export interface Terminal extends Patience {
  call: Api['call'];
  download(path: string): Promise<Buffer>;
  write(frame: Frame): void;
}

interface TaskLog {
  cursor: LogCursor;
  isWhole?: boolean;
  error?: string;
}

const ENDINGS = {
  failed: 'The job failed.',
  failing: 'The job keeps failing, and its restart policy goes on trying.',
  replaced: 'Another run of the job has replaced this one.',
};

const runsPath = (job: string): string => `/starling/services/${encodeURIComponent(job)}/runs`;

/** Not tried again, since a lost reply could mean a second run. */
export function startRun({ call }: Terminal, job: string, replace: boolean): Promise<StartedRun> {
  return call({ method: 'POST', path: `${runsPath(job)}?replace=${replace}` }, StartedRun);
}

/** Shows a run's output until it ends, and gives the code to exit with. */
export async function followRun(terminal: Terminal, { ServiceID, Run }: StartedRun): Promise<number> {
  const { reporter, clock } = terminal;
  const logs = new Map<string, TaskLog>();
  let told: string | undefined;
  for (; ; await sleep(clock, LOOK_MS)) {
    const { State, Obstacle, ExitCode, Tasks } = await persist(terminal, () =>
      terminal.call({ path: `${runsPath(ServiceID)}/${Run}` }, RunReport),
    );
    await pLimit(LOGS_AT_ONCE).map(Tasks, async ({ ID, HasEnded }) => {
      const log = logs.get(ID) ?? { cursor: new LogCursor() };
      logs.set(ID, log);
      if (log.isWhole) return;
      log.error = await showNewLines(terminal, ID, log.cursor).catch(messageOf);
      // Only a read that began after the task ended is sure to have its last line.
      log.isWhole = HasEnded && log.error === undefined;
    });
    if (Obstacle && Obstacle !== told && State !== 'succeeded') reporter.warn(Obstacle);
    told = Obstacle ?? told;
    if (State === 'running') continue;

    for (const [id, { error }] of logs) if (error) reporter.warn(`The log of task ${id} is incomplete: ${error}`);
    if (State === 'succeeded') return 0;
    reporter.warn(ENDINGS[State]);
    return (State !== 'replaced' && ExitCode) || 1;
  }
}

/** Asks afresh each time: a followed log never ends, and would not say when it has given the last line. */
async function showNewLines(terminal: Terminal, taskId: string, cursor: LogCursor): Promise<string | undefined> {
  const path = `/tasks/${taskId}/logs?stdout=1&stderr=1&timestamps=1&framed=1&since=${cursor.since}`;
  const { frames, error } = framesOf(await persist(terminal, () => terminal.download(path)));
  const isNew = cursor.beginRead();
  for (const { stream, bytes } of frames) {
    const space = bytes.indexOf(' ');
    if (isNew(stream, bytes.toString('latin1', 0, space))) terminal.write({ stream, bytes: bytes.subarray(space + 1) });
  }
  return error;
}
