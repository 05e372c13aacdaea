import type { z } from 'zod';
import type { Logger } from '../../core/util/log.ts';

export const DOCUMENT_NAMES = [
  'identity',
  'server',
  'tasks',
  'volumes',
  'networks',
  'wireguard',
  'images',
  'pushes',
  'plugins',
] as const;
export type DocumentName = (typeof DOCUMENT_NAMES)[number];

/** The few documents that outlive the agent. */
export interface StateStore {
  read(name: DocumentName): Promise<string | undefined>;
  /** Replaces the whole document or none of it, and resolves once that would survive a power cut. */
  write(name: DocumentName, content: string): Promise<void>;
}

export class DamagedDocument extends Error {}

export async function readDocument<T>(
  store: StateStore,
  name: DocumentName,
  schema: z.ZodType<T>,
): Promise<T | undefined> {
  const content = await store.read(name);
  if (content === undefined) return undefined;
  try {
    return schema.parse(JSON.parse(content));
  } catch (cause) {
    throw new DamagedDocument(
      `${name}.json in the data folder is damaged. Restore it, or delete the folder and join again.`,
      { cause },
    );
  }
}

/** For a list of what the agent may remove from the engine. To lose one leaves things be, which is safe. */
export async function readOrForget<T>(
  store: StateStore,
  name: DocumentName,
  schema: z.ZodType<T>,
  log: Logger,
): Promise<T | undefined> {
  return readDocument(store, name, schema).catch((error) => {
    if (!(error instanceof DamagedDocument)) throw error;
    log.warn({}, `${name}.json is damaged; the ${name} that it listed are left for you to remove`);
    return undefined;
  });
}
