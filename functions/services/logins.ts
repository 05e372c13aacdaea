import type { HonoRequest } from 'hono';
import { parseImageReference } from '../../core/engine/image-reference.ts';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { scopeOf } from '../access/scope.ts';
import { badRequest, failedPrecondition } from '../http/errors.ts';
import { decodeLogin } from '../http/registry-auth.ts';
import type { Call } from '../http/route.ts';
import { hostOf } from '../registries/repository.ts';
import { type Deposit, readValue, withDeposit } from '../secrets/vault.ts';
import type { ServicesContext } from './context.ts';
import type { ResolvedSpec, Service } from './records.ts';

/** The login that a spec is to have: a new one, one that is stored already, or none. */
export type LoginChoice = Partial<Deposit> & { warning?: string };

/** The login in `X-Registry-Auth`. The CLI sends an empty one when it has none. */
function loginIn(header: string): Buffer | undefined {
  const login = decodeLogin(header);
  const { serveraddress: _, ...credentials } = login;
  return Object.values(credentials).some(Boolean) ? Buffer.from(JSON.stringify(login)) : undefined;
}

function specWithLogin(request: HonoRequest, service: Service): ResolvedSpec {
  const from = request.query('registryAuthFrom') || 'spec';
  if (from === 'spec') return service;
  if (from !== 'previous-spec') throw badRequest(`unsupported registryAuthFrom ${from}; use spec or previous-spec`);
  if (!service.previous) throw failedPrecondition(`service ${service.id} does not have a previous spec`);
  return service.previous;
}

function registryOf({ TaskTemplate }: ServiceSpec): string {
  return hostOf(parseImageReference(TaskTemplate?.ContainerSpec?.Image ?? '')?.registry);
}

function repositoryOf(spec: ServiceSpec): string {
  return `${registryOf(spec)}/${parseImageReference(spec.TaskTemplate?.ContainerSpec?.Image ?? '')?.repository}`;
}

/**
 * A stored login is for one registry, and nodes must never offer it to another. It may be an admin's, so a token with a
 * scope keeps it for one repository only.
 */
export function carriedLogin(c: Call, from: ResolvedSpec, spec: ServiceSpec): LoginChoice {
  const placeOf = scopeOf(c.get('principal')) ? repositoryOf : registryOf;
  const [was, is] = [placeOf(from.spec), placeOf(spec)];
  if (from.login === undefined || was === is) return { id: from.login };
  return { warning: `the login for ${was} was dropped; if ${is} needs one, update with --with-registry-auth` };
}

/** Runs a write of a service with the login that the request asks for. */
export async function withLogin<T>(
  context: ServicesContext,
  c: Call,
  service: Service | undefined,
  spec: ServiceSpec,
  write: (login: LoginChoice) => Promise<T>,
): Promise<T> {
  const header = c.req.header('X-Registry-Auth');
  if (!header) return write(service ? carriedLogin(c, specWithLogin(c.req, service), spec) : {});
  const login = loginIn(header);
  if (!login) return write({});
  // The same login keeps its ID, so that a repeated deploy arrives at the same revision.
  if (service?.login && login.equals(await readValue(context, service.login))) return write({ id: service.login });
  return withDeposit(context, login, write);
}
