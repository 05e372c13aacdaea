import { parseDocument } from 'yaml';
import { z } from 'zod';
import { cleanPath } from '../../../core/driver/paths.ts';
import { text } from '../../../core/engine/scalars.ts';

/**
 * Compose tidies a few things that `docker stack deploy` sends as they were written. They mean the same either way, but
 * a spec that differs restarts its tasks, so they are looked up in the files themselves.
 */
export interface Spelling {
  /** The entries of `extra_hosts` in their order, if it is a list. Compose sorts them. */
  hosts: string[];
  /** Compose gives a secret without a target `/run/secrets/NAME`, which may also have been written out. */
  secretTargets: string[];
  mounts: WrittenMount[];
  /** Whether several files describe the service, in which case `docker stack deploy` sorts its mounts. */
  isMerged: boolean;
}

const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> => z.array(item).catch([]);

const WrittenMount = z.union([
  text.transform((short) => {
    const [source, target = source] = short.replace(/\$\{[^}]*\}/g, '$').split(':');
    return { source, target, bind: undefined };
  }),
  z.object({
    source: text.optional(),
    target: text.optional(),
    bind: z.object({ create_host_path: z.unknown().optional() }).optional(),
  }),
]);
type WrittenMount = z.infer<typeof WrittenMount>;

const WrittenService = z.object({
  extra_hosts: listOf(text),
  secrets: listOf(z.object({ target: text }).catch({ target: '' })),
  volumes: listOf(WrittenMount),
});
const WrittenFile = z.object({ services: z.record(text, WrittenService.optional().catch(undefined)) });

/** Compose has judged these texts already, so what cannot be read here merely has no spelling. */
export function readSpellings(files: string[]): (service: string) => Spelling {
  const written = files.map((file) => {
    const document = parseDocument(file, { merge: true });
    return document.errors.length > 0 ? undefined : WrittenFile.safeParse(document.toJS({ maxAliasCount: -1 })).data;
  });
  return (service) => {
    const parts = written.flatMap((file) => file?.services[service] ?? []);
    return {
      hosts: parts.flatMap((part) => part.extra_hosts),
      secretTargets: parts.flatMap((part) => part.secrets).map(({ target }) => target),
      mounts: parts.flatMap((part) => part.volumes),
      isMerged: parts.length > 1,
    };
  };
}

export function writtenMount({ mounts }: Spelling, target: string): WrittenMount | undefined {
  return mounts.findLast((mount) => mount.target && cleanPath(mount.target) === cleanPath(target));
}
