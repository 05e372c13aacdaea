import { files } from '../secrets/records.ts';
import { readValue } from '../secrets/vault.ts';
import type { TasksContext } from '../tasks/context.ts';
import type { VolumeAssignment } from './records.ts';

/** What the plugin is given, by key. A volume that was removed by force no longer protects its secrets from removal. */
export async function secretValues(
  context: TasksContext,
  secrets: VolumeAssignment['secrets'],
): Promise<Record<string, string>> {
  const entries = secrets.map(async ({ Key = '', Secret = '' }) =>
    (await context.store.get(files('secret').at(Secret)))
      ? [[Key, String(await readValue(context, Secret))] as const]
      : [],
  );
  return Object.fromEntries((await Promise.all(entries)).flat());
}
