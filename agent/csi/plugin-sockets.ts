import { isAbsolute, join } from 'node:path';
import { z } from 'zod';
import { flag, text } from '../../core/engine/scalars.ts';
import type { PluginAddress } from './client/grpc-plugin.ts';

/** Not under the data folder, which an operator may delete whole, and gone after a reboot just as the mounts are. */
export const DEFAULT_CSI_DIR = '/run/starling-csi';

/** The engine keeps managed plugins' sockets here, whatever its `--exec-root`. */
const MANAGED_SOCKETS = '/run/docker/plugins';
const LONGEST_SOCKET_PATH = 107;
const NAME = /^[a-zA-Z0-9][\w./:-]{0,254}$/;

/** Plugins' names, and their sockets as `unix://PATH`. */
export type PluginSockets = Record<string, string>;

/** Reads values of `--csi-plugin`. One value may hold several, with commas between, as a variable must. */
export function readPluginFlags(values: string[]): PluginSockets {
  const sockets = new Map<string, string>();
  for (const entry of values.flatMap((value) => value.split(/,(?=[^,=]*=unix:)/)).map((each) => each.trim())) {
    if (entry === '') continue;
    const [, name, socket] = /^([^=]*)=(.*)$/s.exec(entry) ?? [];
    if (name === undefined || socket === undefined) {
      throw new Error(`--csi-plugin must be NAME=unix://SOCKET, such as ebs=unix:///run/ebs/csi.sock, not "${entry}".`);
    }
    if (sockets.has(name)) throw new Error(`--csi-plugin names "${name}" twice. Give each plugin a name of its own.`);
    sockets.set(name, socket);
  }
  return Object.fromEntries(sockets);
}

/** The plugins that the operator named. They share the host's view of `dir`. */
export function givenPlugins(sockets: PluginSockets, dir: string): PluginAddress[] {
  return Object.entries(sockets).map(([name, url]) => {
    const socket = /^unix:\/\/(.*)$/s.exec(url)?.[1] ?? '';
    if (!NAME.test(name)) {
      throw new Error(`"${name}" cannot name a CSI plugin. Use letters, digits and _ . / : -, with no sign first.`);
    }
    if (!isAbsolute(socket) || Buffer.byteLength(socket) > LONGEST_SOCKET_PATH) {
      throw new Error(
        `The CSI plugin "${name}" needs a socket with an absolute path of at most ${LONGEST_SOCKET_PATH} bytes, such as unix:///run/${name}/csi.sock, not "${url}".`,
      );
    }
    return { name, socket, root: { onHost: dir, inPlugin: dir } };
  });
}

const Managed = z.object({
  Id: text,
  Name: text,
  Enabled: flag,
  Config: z.object({
    PropagatedMount: text.optional(),
    Interface: z.object({ Socket: text, Types: z.array(text).nullish() }),
  }),
});
type Managed = z.infer<typeof Managed>;

/** The enabled CSI plugins in the engine's reply to `GET /plugins`. */
export function enabledCsiPlugins(reply: unknown): Managed[] {
  return (z.array(Managed).nullish().parse(reply) ?? []).filter(
    ({ Enabled, Config }) =>
      Enabled && Config.Interface.Types?.some((type) => /^docker\.csi(node|controller)\//.test(type)),
  );
}

/** Only what such a plugin mounts under its propagated mount is seen by the host. */
export function managedAddress({ Id, Name, Config }: Managed, engineRoot: string): PluginAddress {
  const { PropagatedMount, Interface } = Config;
  return {
    name: Name,
    socket: join(MANAGED_SOCKETS, Id, Interface.Socket),
    root: PropagatedMount
      ? { onHost: join(engineRoot, 'plugins', Id, 'propagated-mount'), inPlugin: PropagatedMount }
      : undefined,
  };
}
