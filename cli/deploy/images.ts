import pLimit from 'p-limit';
import { z } from 'zod';
import {
  distributionPath,
  familiarName,
  type Pin,
  pinFrom,
  unpinnedWarning,
  withPin,
} from '../../core/engine/image-pin.ts';
import { Platform, struct, text, textMap } from '../../core/engine/scalars.ts';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { STACK_LABEL, type Stack } from '../../core/protocol/stacks.ts';
import { Refusal } from '../client/cluster.ts';
import type { ResolveImage } from '../options/deploy.ts';
import type { Logins } from './logins.ts';
import { ask, type Session } from './session.ts';

/** The image as the file gave it. */
const IMAGE_LABEL = 'com.docker.stack.image';
const LOOKUPS_AT_ONCE = 4;

/** Only what is needed, since a spec as it is shown has nulls that `ServiceSpec` refuses. */
const RunningSpec = struct({
  Name: text,
  Labels: textMap,
  TaskTemplate: struct({ ContainerSpec: struct({ Image: text }), Placement: struct({ Platforms: z.array(Platform) }) }),
});
const Services = z.array(z.object({ Spec: RunningSpec }));
const Distribution = z.object({
  Descriptor: z.object({ digest: z.string() }),
  Platforms: z.array(z.object({ architecture: z.string(), os: z.string() })).nullish(),
});

export const imageOf = (spec: ServiceSpec): string => spec.TaskTemplate?.ContainerSpec?.Image ?? '';
const pinOf = (spec: ServiceSpec): Pin => ({
  image: imageOf(spec),
  platforms: spec.TaskTemplate?.Placement?.Platforms,
});

export const authHeader = (login: string | undefined): Record<string, string> =>
  login === undefined ? {} : { 'X-Registry-Auth': login };

export async function pinImages(session: Session, stack: Stack, mode: ResolveImage, logins?: Logins): Promise<Stack> {
  const running = await runningSpecs(session);
  const limit = pLimit(LOOKUPS_AT_ONCE);
  const lookups = new Map<string, Promise<Pin>>();

  const choose = async (given: string, current: ServiceSpec | undefined): Promise<Pin> => {
    if (mode !== 'always' && current?.Labels?.[IMAGE_LABEL] === given) return pinOf(current);
    const image = familiarName(given);
    if (mode === 'never') return { image };
    const lookup = lookups.get(image) ?? limit(() => lookUp(session, image, logins));
    lookups.set(image, lookup);
    const pin = await lookup;
    // Versions of `docker` list one digest's platforms differently, which is no change.
    return current && pin.platforms && imageOf(current) === pin.image ? pinOf(current) : pin;
  };

  const pinned = stack.Services.map(async (service) => {
    const current = running.get(service.Spec.Name);
    return { ...service, Spec: withPin(service.Spec, await choose(imageOf(service.Spec), current)) };
  });
  return { ...stack, Services: await Promise.all(pinned) };
}

async function runningSpecs(session: Session): Promise<Map<string | undefined, ServiceSpec>> {
  const filters = encodeURIComponent(JSON.stringify({ label: [`${STACK_LABEL}=${session.name}`] }));
  const services = await ask(session, { path: `/services?filters=${filters}` }, Services);
  return new Map(services.map(({ Spec }) => [Spec.Name, Spec]));
}

async function lookUp({ api, reporter }: Session, image: string, logins: Logins | undefined): Promise<Pin> {
  const path = distributionPath(image);
  try {
    return pinFrom(image, await api.call({ path, headers: authHeader(await logins?.(image)) }, Distribution));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const warning = unpinnedWarning(image, error.message);
    if (warning) reporter.warn(warning);
    return { image };
  }
}
