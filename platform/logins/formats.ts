import { z } from 'zod';
import { parseImageReference } from '../../core/engine/image-reference.ts';
import type { RegistryLogin } from '../../core/protocol/agent.ts';

export const HELPER_PREFIX = 'docker-credential-';
/** The name under which Docker keeps the login of its own registry. */
const DOCKER_HUB = 'https://index.docker.io/v1/';
const HUB_HOSTS = ['docker.io', 'index.docker.io', 'registry-1.docker.io'];

const optionalText = z.string().optional();
const helperName = z.string().regex(/^[\w.-]*$/);

const DockerConfig = z.object({
  auths: z
    .record(
      z.string(),
      z.object({
        auth: optionalText,
        username: optionalText,
        password: optionalText,
        identitytoken: optionalText,
        registrytoken: optionalText,
      }),
    )
    .nullish(),
  credHelpers: z.record(z.string(), helperName).nullish(),
  credsStore: helperName.nullish(),
});

const SecretLogin = z.strictObject({
  username: z.string().min(1),
  password: z.string().min(1),
  email: optionalText,
  server_address: optionalText,
});

/** The error repeats none of the text, which holds passwords. */
export function parseQuietly<T>(schema: z.ZodType<T>, text: string, expected: string): T {
  try {
    // This also drops a byte-order mark.
    return schema.parse(JSON.parse(text.trim()));
  } catch (error) {
    const path = error instanceof z.ZodError ? z.core.toDotPath(error.issues[0]?.path ?? []) : '';
    throw new Error(`expected ${expected}${path && `; check ${path}`}`);
  }
}

/** One spelling for a registry, which files give as a host or as a URL. */
function serverNamed(address: string): string {
  const host = address.replace(/^https?:\/\/|\/.*$/gi, '').toLowerCase();
  return HUB_HOSTS.includes(host) ? DOCKER_HUB : host;
}

export function serverOf(image: string): string {
  return serverNamed(parseImageReference(image)?.registry ?? DOCKER_HUB);
}

/** What a `config.json` of the `docker` CLI has for a registry: a login, and the programs to ask for one. */
export function readDockerConfig(text: string, server: string): { login?: RegistryLogin; helpers: string[] } {
  const { auths, credHelpers, credsStore } = parseQuietly(DockerConfig, text.trim() || '{}', "Docker's config.json");
  const entryIn = <T>(entries: Record<string, T>): T | undefined =>
    entries[server] ?? Object.entries(entries).find(([key]) => serverNamed(key) === server)?.[1];
  const helpers = [entryIn(credHelpers ?? {}), credsStore].flatMap((name) => (name ? HELPER_PREFIX + name : []));
  const { auth, ...login } = entryIn(auths ?? {}) ?? {};
  if (auth) {
    const [, username, password] = /^([^:]*):(.*)$/s.exec(Buffer.from(auth, 'base64').toString()) ?? [];
    if (password === undefined) throw new Error(`expected USER:PASSWORD in base64 as the auth of ${server}`);
    Object.assign(login, { username, password });
  }
  return { login: Object.values(login).some(Boolean) ? login : undefined, helpers };
}

/** The secret that a task's `auth` option names. */
export function readSecretLogin(text: string, server: string): RegistryLogin {
  const expected = 'JSON such as {"username": "…", "password": "…"}';
  const { username, password, server_address } = parseQuietly(SecretLogin, text, expected);
  if (server_address && serverNamed(server_address) !== server) {
    throw new Error(`its server_address is not ${server}, where the image is`);
  }
  return { username, password };
}
