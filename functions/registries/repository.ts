import { z } from 'zod';
import type { ImageReference } from '../../core/engine/image-reference.ts';
import type { RegistryLogin } from '../../core/protocol/agent.ts';
import { type Call, CallError, type Fetch, type Reply } from '../outbound/https.ts';

const DOCKER_HUB = 'registry-1.docker.io';

const TokenReply = z.object({ token: z.string().optional(), access_token: z.string().optional() });

/** The host that serves a registry, spelt as in a URL. Docker's own has several names, or none. */
export function hostOf(registry = 'docker.io'): string {
  const url = `https://${registry}`;
  const host = URL.canParse(url) ? new URL(url).host : registry;
  return ['docker.io', 'index.docker.io'].includes(host) ? DOCKER_HUB : host;
}

/** Throws unless the registry lets the login in. */
export async function checkLogin(fetch: Fetch, registry: string | undefined, login: RegistryLogin): Promise<void> {
  const session = new Session(fetch, hostOf(registry), login, undefined);
  session.successful(await session.get(''));
}

/** One repository of a registry. */
export class Repository {
  private readonly session: Session;
  private readonly path: string;

  constructor(fetch: Fetch, { registry, repository }: ImageReference, login: RegistryLogin) {
    const host = hostOf(registry);
    this.path = host === DOCKER_HUB && !repository.includes('/') ? `library/${repository}` : repository;
    this.session = new Session(fetch, host, login, this.path);
  }

  async get(kind: 'manifests' | 'blobs', reference: string, accept?: string): Promise<Reply> {
    const reply = await this.session.get(`${this.path}/${kind}/${reference}`, accept);
    if (reply.status !== 404) return this.session.successful(reply);
    throw new CallError('missing', `${this.session.host} has no ${reference} in ${this.path}`);
  }
}

/** Calls to a registry, and the logging in that it asks for. */
class Session {
  private authorization: string | undefined;

  constructor(
    private readonly fetch: Fetch,
    readonly host: string,
    private readonly login: RegistryLogin,
    /** The one to be read, if any. */
    private readonly repository: string | undefined,
  ) {}

  async get(path: string, accept?: string): Promise<Reply> {
    const url = new URL(`https://${this.host}/v2/${path}`);
    const reply = await this.fetch({ url, accept, authorization: this.authorization });
    // A host that the registry redirected to has no claim on the login.
    if (reply.status !== 401 || reply.url.origin !== url.origin) return reply;
    this.authorization = await this.answer(reply.headers['www-authenticate'] ?? '');
    return this.authorization ? this.fetch({ url, accept, authorization: this.authorization }) : reply;
  }

  successful(reply: Reply): Reply {
    const { status, url } = reply;
    if (status === 200) return reply;
    if (status !== 401 && status !== 403) throw new CallError('failed', `${url.host} answered ${status}`);
    throw new CallError(
      'unauthorized',
      this.repository === undefined
        ? `${url.host} refused the login; check the user name and the password`
        : `${url.host} denied access to ${this.repository}; check the name, or run docker login`,
    );
  }

  private async answer(challenge: string): Promise<string | undefined> {
    const { username, password = '', auth, identitytoken, registrytoken } = this.login;
    const pair = username ? Buffer.from(`${username}:${password}`).toString('base64') : auth;
    const basic = pair && `Basic ${pair}`;
    const bearer = /(?:^|,)\s*Bearer\s(.*)/i.exec(challenge)?.[1];
    if (bearer === undefined) return basic;
    if (registrytoken) return `Bearer ${registrytoken}`;

    const [realm = '', service] = [parameterOf(bearer, 'realm'), parameterOf(bearer, 'service')];
    if (!URL.canParse(realm)) throw new CallError('failed', 'the registry asks for a token, but names no issuer');
    const url = new URL(realm);
    const wanted = {
      ...(service && { service }),
      ...(this.repository && { scope: `repository:${this.repository}:pull` }),
    };
    if (identitytoken) {
      const grant = { grant_type: 'refresh_token', refresh_token: identitytoken, client_id: 'starling' };
      return this.token({ url, form: new URLSearchParams({ ...wanted, ...grant }) });
    }
    for (const [name, value] of Object.entries(wanted)) url.searchParams.set(name, value);
    return this.token({ url, authorization: basic });
  }

  private async token(call: Call): Promise<string> {
    const { token, access_token } = jsonIn(this.successful(await this.fetch(call)), TokenReply, 'token');
    if (!token && !access_token) throw new CallError('failed', `${call.url.host} issued no token`);
    return `Bearer ${token || access_token}`;
  }
}

function parameterOf(challenge: string, name: string): string | undefined {
  const [, quoted, bare] = new RegExp(`(?:^|[\\s,])${name}=(?:"([^"]*)"|([^\\s,]+))`, 'i').exec(challenge) ?? [];
  return quoted ?? bare;
}

export function jsonIn<T>({ body, url }: Reply, schema: z.ZodType<T>, what: string): T {
  try {
    return schema.parse(JSON.parse(body.toString()));
  } catch {
    throw new CallError('failed', `${url.host} sent no ${what} that Starling can read`);
  }
}
