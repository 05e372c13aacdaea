import { parseImageReference } from './image-reference.ts';
import type { Platform } from './scalars.ts';

// Images are spelt and pinned as the docker CLI does it, or taking turns with it would restart tasks.

export interface Pin {
  image: string;
  platforms?: Platform[];
}

/** What pinning needs of the reply at `distributionPath`. */
export interface Distribution {
  Descriptor: { digest: string };
  Platforms?: { architecture: string; os: string }[] | null;
}

export const distributionPath = (image: string): string =>
  `/distribution/${encodeURIComponent(image).replaceAll('%2F', '/')}/json`;

/** For a lookup that was refused. A pushed image is not meant to be pinned. */
export const unpinnedWarning = (image: string, refusal: string): string | undefined =>
  refusal.includes('was pushed to the nodes')
    ? undefined
    : `${image} is not pinned to a digest, so nodes may run different versions of it: ${refusal}`;

/** Docker's short form, with `latest` where there is neither tag nor digest. */
export function familiarName(image: string): string {
  const reference = parseImageReference(image);
  if (!reference) return image;
  const { registry = 'docker.io', repository, tag, digest } = reference;
  const isHub = registry === 'docker.io' || registry === 'index.docker.io';
  const name = isHub ? repository.replace(/^library\/(?=[^/]+$)/, '') : `${registry}/${repository}`;
  return digest ? `${name}${tag ? `:${tag}` : ''}@${digest}` : `${name}:${tag ?? 'latest'}`;
}

export function pinFrom(image: string, { Descriptor, Platforms }: Distribution): Pin {
  const platforms = (Platforms ?? [])
    .filter(({ architecture, os }) => architecture !== 'unknown' && os !== 'unknown')
    // A node calls its architecture `armv7l` or the like, which `arm` would not match.
    .map(({ architecture, os }) => ({ Architecture: architecture === 'arm' ? undefined : architecture, OS: os }));
  const distinct = [...new Map(platforms.map((platform) => [JSON.stringify(platform), platform])).values()];
  return {
    image: image.includes('@') ? image : `${image}@${Descriptor.digest}`,
    platforms: distinct.length > 0 ? distinct : undefined,
  };
}

interface Pinnable {
  TaskTemplate?: { ContainerSpec?: object; Placement?: object };
}

export function withPin<Spec extends Pinnable>(spec: Spec, { image, platforms }: Pin): Spec {
  const template = spec.TaskTemplate ?? {};
  return {
    ...spec,
    TaskTemplate: {
      ...template,
      ContainerSpec: { ...template.ContainerSpec, Image: image },
      Placement: platforms ? { ...template.Placement, Platforms: platforms } : template.Placement,
    },
  };
}
