import type { AccessContext } from './context.ts';
import { tokenUses } from './records.ts';

const NOTE_EVERY_MS = 5 * 60_000;

/** It is waited for, as a function is frozen once it has replied. A failure costs only the note. */
export async function noteUse({ auxiliary, usesNoted, clock, log }: AccessContext, id: string): Promise<void> {
  const [now, last] = [clock.now(), usesNoted.get(id)];
  if (last !== undefined && now - last < NOTE_EVERY_MS) return;
  usesNoted.set(id, now);
  await auxiliary
    .write((commit) => commit.overwrite(tokenUses.at(id), now))
    .catch((err) => log.warn({ err }, "cannot note a token's use"));
}
