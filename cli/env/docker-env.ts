import type { Variables } from '../../core/util/shell.ts';
import { formatAddress } from '../../infra/local/addresses.ts';
import { hostOf } from '../../platform/hosts.ts';

/** All that decides which daemon `docker` calls, how it trusts it, and which headers it sends. */
const SETTINGS = [
  'DOCKER_HOST',
  'DOCKER_CONTEXT',
  'DOCKER_TLS',
  'DOCKER_TLS_VERIFY',
  'DOCKER_CERT_PATH',
  'DOCKER_CONFIG',
  'DOCKER_CUSTOM_HEADERS',
] as const;
type Settings = { [name in (typeof SETTINGS)[number]]?: string };

/** Marks a shell that `starling env` has set up. Its own earlier settings wait in variables with the prefix. */
const ACTIVE = 'STARLING_ENV';
const SAVED = 'STARLING_SAVED_';

/** The user's own settings, from before any `starling env`. */
export function ownSettings(env: Variables): Settings {
  const prefix = env[ACTIVE] ? SAVED : '';
  return Object.fromEntries(SETTINGS.map((name) => [name, env[prefix + name] || undefined]));
}

export function localVariables(env: Variables, socket: string): Variables {
  return switchTo(env, { DOCKER_HOST: `unix://${socket}`, DOCKER_CONFIG: ownSettings(env).DOCKER_CONFIG });
}

/** `folder` holds ca.pem and the config.json that carries half of the token. The path of `server` has the other. */
export function remoteVariables(env: Variables, server: string, folder: string): Variables {
  const url = new URL(server);
  const secure = url.protocol === 'https:';
  const address = formatAddress({ host: hostOf(url), port: Number(url.port || (secure ? 443 : 80)) });
  return switchTo(env, {
    DOCKER_HOST: `tcp://${address}${url.pathname.replace(/\/$/, '')}`,
    DOCKER_CONFIG: folder,
    ...(secure && { DOCKER_TLS_VERIFY: '1', DOCKER_CERT_PATH: folder }),
  });
}

/** Puts back what the shell had before. */
export function restoredVariables(env: Variables): Variables {
  if (!env[ACTIVE]) return {};
  const saved = Object.keys(env).filter((name) => name.startsWith(SAVED) && isSetting(name.slice(SAVED.length)));
  return { ...ownSettings(env), ...Object.fromEntries([ACTIVE, ...saved].map((name) => [name, undefined])) };
}

/** Names every setting, so that nothing of the last cluster outlives the switch. */
function switchTo(env: Variables, settings: Settings): Variables {
  const own = Object.entries(ownSettings(env)).filter(([, value]) => value !== undefined);
  return {
    ...Object.fromEntries(SETTINGS.map((name) => [name, settings[name]])),
    ...Object.fromEntries(own.map(([name, value]) => [SAVED + name, value])),
    [ACTIVE]: '1',
  };
}

function isSetting(name: string): boolean {
  return SETTINGS.some((setting) => setting === name);
}
