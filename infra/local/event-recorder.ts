import type { AppContext } from '../../functions/app/context.ts';
import { makesEvents } from '../../functions/events/describe.ts';
import { recordEvents } from '../../functions/events/record.ts';
import type { Change } from '../../functions/store/table.ts';

const GATHER_MS = 100;

/** The embedded feed tells of one commit at a time. This gathers them into batches, as the stream does on AWS. */
export class EventRecorder {
  private gathered: Change[] = [];
  private cancelTimer: (() => void) | undefined;
  private recording = Promise.resolve();

  constructor(private readonly context: AppContext) {}

  add(changes: Change[]): void {
    this.gathered.push(...changes.filter(makesEvents));
    if (this.gathered.length > 0) this.cancelTimer ??= this.context.clock.after(GATHER_MS, () => void this.flush());
  }

  flush(): Promise<void> {
    const changes = this.gathered;
    this.gathered = [];
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    this.recording = this.recording
      .then(() => recordEvents(this.context, changes))
      .catch((err) => this.context.log.error({ err }, 'could not record events'));
    return this.recording;
  }
}
