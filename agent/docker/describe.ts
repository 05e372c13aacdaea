import { z } from 'zod';
import type { NodeDescription } from '../../core/engine/node.ts';
import { count, GenericResource, text } from '../../core/engine/scalars.ts';

/** Go writes an empty list as null. */
function list<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
}

const Info = z.object({
  Name: text,
  Architecture: text,
  OSType: text,
  ServerVersion: text,
  NCPU: count,
  MemTotal: count,
  Labels: list(text),
  Swarm: z.object({ LocalNodeState: text.optional() }).optional(),
  GenericResources: list(GenericResource),
  Plugins: z.object({ Volume: list(text), Network: list(text), Authorization: list(text), Log: list(text) }),
});

const ManagedPlugins = list(
  z.object({ Name: text, Enabled: z.boolean(), Config: z.object({ Interface: z.object({ Types: list(text) }) }) }),
);

const PLUGIN_TYPES = new Map([
  ['volumedriver', 'Volume'],
  ['networkdriver', 'Network'],
  ['logdriver', 'Log'],
]);

type Plugin = NodeDescription['Engine']['Plugins'][number];

/** From the engine's replies to `GET /info` and `GET /plugins`. */
export function describeNode(infoReply: unknown, pluginsReply: unknown): NodeDescription {
  const info = Info.parse(infoReply);
  const builtIn = Object.entries({ ...info.Plugins, Network: ['overlay', ...info.Plugins.Network] }).flatMap(
    ([Type, names]) => names.map((Name) => ({ Type, Name })),
  );
  const labels = info.Labels.map((label) => /^([^=]*)=(.*)$/s.exec(label)?.slice(1)).filter(
    (pair) => pair !== undefined,
  );
  return {
    Hostname: info.Name,
    Platform: { Architecture: info.Architecture, OS: info.OSType },
    Resources: {
      NanoCPUs: info.NCPU * 1e9,
      MemoryBytes: info.MemTotal,
      ...(info.GenericResources.length > 0 && { GenericResources: info.GenericResources.toSorted(byContent) }),
    },
    Engine: {
      EngineVersion: info.ServerVersion,
      Labels: Object.fromEntries(labels),
      Plugins: sortedOnce([...builtIn, ...managedPlugins(pluginsReply)]),
    },
    ...((info.Swarm?.LocalNodeState || 'inactive') !== 'inactive' && { InSwarm: true }),
  };
}

function managedPlugins(reply: unknown): Plugin[] {
  return ManagedPlugins.parse(reply)
    .filter(({ Enabled }) => Enabled)
    .flatMap(({ Name, Config }) =>
      Config.Interface.Types.flatMap((type) => {
        const capability = /^docker\.([^/]+)/.exec(type)?.[1];
        return capability === undefined ? [] : [{ Type: PLUGIN_TYPES.get(capability) ?? capability, Name }];
      }),
    );
}

function sortedOnce(plugins: Plugin[]): Plugin[] {
  return [...new Map(plugins.map((plugin) => [JSON.stringify(plugin), plugin])).values()].sort(byContent);
}

/** The engine lists some things in a new order each time, which must not look like a change. */
function byContent(one: object, other: object): number {
  const [first, second] = [JSON.stringify(one), JSON.stringify(other)];
  return Number(first > second) - Number(first < second);
}
