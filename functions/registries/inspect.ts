import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { ImageReference } from '../../core/engine/image-reference.ts';
import type { DistributionReply } from '../../core/engine/replies.ts';
import type { RegistryLogin } from '../../core/protocol/agent.ts';
import { CallError, type Fetch, type Reply } from '../outbound/https.ts';
import { jsonIn, Repository } from './repository.ts';

const OCI_INDEX = 'application/vnd.oci.image.index.v1+json';
const OCI_MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
const MEDIA_TYPES = [
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
  OCI_INDEX,
  OCI_MANIFEST,
];

export const DIGEST = /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/;

const Platform = z.object({
  architecture: z.string().default(''),
  os: z.string().default(''),
  'os.version': z.string().optional(),
  variant: z.string().optional(),
});
type Platform = z.infer<typeof Platform>;

const Common = z.object({ schemaVersion: z.literal(2), mediaType: z.enum(MEDIA_TYPES).optional() });
const Manifest = z.union([
  Common.extend({ manifests: z.array(z.object({ platform: Platform.nullish() })) }),
  Common.extend({ config: z.object({ digest: z.string().regex(DIGEST) }) }),
]);

/** What an image's name stands for at present, and the platforms on which that runs. */
export async function inspectImage(
  fetch: Fetch,
  image: ImageReference,
  login: RegistryLogin,
): Promise<DistributionReply> {
  const repository = new Repository(fetch, image, login);
  const reply = await repository.get('manifests', image.digest ?? image.tag ?? 'latest', MEDIA_TYPES.join(', '));
  const manifest = jsonIn(reply, Manifest, 'manifest');
  const digest = verifiedDigest(reply, image.digest ?? String(reply.headers['docker-content-digest'] ?? ''));
  const isIndex = 'manifests' in manifest;
  // Only the OCI formats may leave their type out.
  const mediaType = manifest.mediaType ?? (isIndex ? OCI_INDEX : OCI_MANIFEST);
  const platforms = isIndex
    ? manifest.manifests.flatMap(({ platform }) => platform ?? [])
    : [await platformIn(repository, manifest.config.digest)];
  return {
    Descriptor: { mediaType, digest, size: reply.body.length },
    Platforms: platforms.filter(({ architecture, os }) => architecture || os),
  };
}

async function platformIn(repository: Repository, configDigest: string): Promise<Platform> {
  const reply = await repository.get('blobs', configDigest);
  verifiedDigest(reply, configDigest);
  return jsonIn(reply, Platform, 'image configuration');
}

/** The digest of the body, which must be the expected one unless that is empty. */
function verifiedDigest({ body, url }: Reply, expected: string): string {
  const algorithm = expected.startsWith('sha512:') ? 'sha512' : 'sha256';
  const digest = `${algorithm}:${createHash(algorithm).update(body).digest('hex')}`;
  if (expected && digest !== expected) {
    throw new CallError('failed', `what ${url.host} sent does not match its digest`);
  }
  return digest;
}
