import { z } from 'zod';
import { parseImageReference } from '../../engine/image-reference.ts';
import { Platform, text } from '../../engine/scalars.ts';
import { isContainer } from '../../util/collections.ts';
import { digest } from '../../util/ids.ts';

// The node says whether it needs the image. If so, the client sends a `docker save` archive. The node then says that it
// is done. What the node says is a line of JSON each time.

export const PUSH_TUNNEL = 'push';
export const PUSH_API = '/starling/push';
export const MAX_PUSHED_IMAGES = 200;

/** One spelling for each `NAME[:TAG]`. Undefined for a digest or an ID, which no push can stand for. */
export function pushedName(image: string): string | undefined {
  const reference = /^(sha256:)?[0-9a-f]{64}$/.test(image) ? undefined : parseImageReference(image);
  if (!reference || reference.digest) return undefined;
  const { registry = 'docker.io', repository, tag = 'latest' } = reference;
  const isHub = registry === 'docker.io' || registry === 'index.docker.io';
  return `${isHub ? repository.replace(/^library\/(?=[^/]+$)/, '') : `${registry}/${repository}`}:${tag}`;
}

/** Part of an engine's reply to `docker image inspect`. */
export const InspectedImage = z.object({
  Id: text,
  Os: text,
  Architecture: text,
  Size: z.number(),
  Created: text.nullish(),
  Config: z.record(text, z.unknown()).nullish(),
  RootFS: z.object({ Layers: z.array(text).nullish() }),
});
export type InspectedImage = z.infer<typeof InspectedImage>;

/** Engines differ in the other fields that they show, and in whether they show an empty one. */
const SETTINGS = 'Cmd Entrypoint Env ExposedPorts Healthcheck Labels OnBuild Shell StopSignal User Volumes WorkingDir';

/** Tells images apart as an ID does, but is the same on the two image stores, whose IDs hash different things. */
export function fingerprintOf({ Os, Architecture, Created, Config, RootFS }: InspectedImage): string {
  const settings = SETTINGS.split(' ').map((key) => {
    const value = Config?.[key];
    return isContainer(value) ? Object.entries(value).sort() : value || [];
  });
  return digest(
    JSON.stringify([Os, Architecture, Math.max(0, Date.parse(Created ?? '') || 0), RootFS.Layers ?? [], settings]),
  );
}

export const PushParams = z.object({
  Name: text.refine((name) => pushedName(name) === name, 'expected NAME:TAG'),
  /** Without it, the node forgets the push of that name. */
  Image: z
    .object({ Id: text.regex(/^sha256:[0-9a-f]{64}$/), Fingerprint: text.regex(/^\w{1,64}$/), Platform })
    .optional(),
});
export type PushParams = z.infer<typeof PushParams>;

export const PushRequest = PushParams.extend({ Node: text });

export const PushLine = z.object({ state: z.enum(['needed', 'loaded', 'present', 'forgotten', 'absent']) });
export type PushLine = z.infer<typeof PushLine>;
