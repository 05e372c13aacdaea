import { z } from 'zod';
import { count } from '../engine/scalars.ts';
import { type LogLine, LogTime } from './logs.ts';

/** A task's two streams are stamped apart, so a line of one may be logged after a later line of the other. */
const OVERLAP_MS = 1000;

/** The last line's time, and how many lines had it. The pieces of a long line share one. */
const Place = z.object({ time: LogTime, count });

export const Places = z.object({ stdout: Place.optional(), stderr: Place.optional() });
export type Places = z.infer<typeof Places>;

/** How far a task's log has been shown, so that reading it again and again gives each line once. */
export class LogCursor {
  readonly shown: Places;

  constructor(shown: Places = {}) {
    this.shown = { ...shown };
  }

  /** Where the next read must start, in Unix seconds. */
  get since(): number {
    const times = Object.values(this.shown).map(({ time }) => (Date.parse(time) || 0) - OVERLAP_MS);
    return Math.floor(Math.max(0, ...times) / 1000);
  }

  /** Gives a test for each line of one read, in turn. A line that passes counts as shown. */
  beginRead(): (stream: LogLine['stream'], time: string) => boolean {
    const before = { ...this.shown };
    const read: Places = {};
    return (stream, time) => {
      const place = { time, count: time === read[stream]?.time ? read[stream].count + 1 : 1 };
      read[stream] = place;
      const last = before[stream];
      if (last && (time < last.time || (time === last.time && place.count <= last.count))) return false;
      this.shown[stream] = place;
      return true;
    };
  }
}
