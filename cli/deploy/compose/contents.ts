import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { type FileKind, SIZE_LIMITS } from '../../../core/engine/task-files.ts';
import { messageOf } from '../../../core/util/log.ts';
import { formatBytes } from '../../../core/util/units.ts';
import type { FileSource } from './project.ts';
import { fullName, type Scope } from './scope.ts';

/** A value is null if it is not set, and bytes if it is not UTF-8. */
export const Variables = z.record(z.string(), z.union([z.string(), z.instanceof(Uint8Array), z.null()]));
export type Variables = z.infer<typeof Variables>;

/** The bytes of each secret or config, exactly as they are. */
export async function readContents(scope: Scope, kind: FileKind, variables: Variables): Promise<Map<string, Buffer>> {
  const { services = {}, [`${kind}s` as const]: sources = {} } = scope.project;
  const used = Object.values(services).flatMap((service) => service[`${kind}s`]?.map(({ source }) => source));
  const contents = new Map<string, Buffer>();
  for (const [key, source] of Object.entries(sources)) {
    if (source.external) continue;
    const findings = scope.findings.at(`${kind}s`, key);
    const name = fullName(scope, `${kind}s`, key);
    if (contents.has(name)) findings.refuse(`another ${kind} is named ${name} too; rename one`);
    try {
      contents.set(name, await contentOf(source, SIZE_LIMITS[kind], variables));
    } catch (error) {
      // It may belong to a profile that is off.
      if (used.includes(key)) findings.refuse(messageOf(error));
      else findings.warn(`not created, and no service uses it: ${messageOf(error)}`);
    }
  }
  return contents;
}

async function contentOf(
  { file, environment, content }: FileSource,
  max: number,
  variables: Variables,
): Promise<Buffer> {
  const value = environment ? variables[environment] : (content ?? '');
  if (value === null || value === undefined)
    throw new Error(`the variable ${environment} is not set; export it, or put it in .env`);
  const bytes = file ? await readUpTo(file, max) : Buffer.from(value);
  if (bytes.length === 0) throw new Error(`${file ?? environment ?? 'it'} is empty; give it at least one byte`);
  if (bytes.length >= max) throw new Error(`it must be under ${formatBytes(max)}; put it in an image or a volume`);
  return bytes;
}

async function readUpTo(file: string, end: number): Promise<Buffer> {
  try {
    return await buffer(createReadStream(file, { end }));
  } catch (error) {
    throw new Error(`cannot read ${file} (${messageOf(error)}); name a file on this machine, or set external`);
  }
}
