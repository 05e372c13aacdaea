import type { PluginPrivilege, PluginSpec } from '../../../core/engine/service-spec.ts';
import { sameJson } from '../../../core/util/collections.ts';
import { pullReference } from '../images/images.ts';
import type { Plugin } from './engine-plugins.ts';

/** What the plugin is called on the node. A name has a tag and no digest. */
export function pluginName({ Name, Remote = '' }: PluginSpec): string {
  return pullReference(Name || Remote.replace(/@.*/, ''));
}

/** The engine wants exactly what the plugin asks for, in any order. */
export function privilegesRefusal(asked: PluginPrivilege[], granted: PluginPrivilege[]): string | undefined {
  const spell = (privileges: PluginPrivilege[]): string[] =>
    privileges.map(({ Name, Value = [] }) => JSON.stringify({ Name, Value: Value.toSorted() })).sort();
  if (sameJson(spell(asked), spell(granted))) return undefined;
  return `incorrect privileges: to grant what the plugin asks for, set PluginSpec.Privileges to [${spell(asked)}]`;
}

/** The variables to set, so that those which the spec leaves out are back at their defaults. */
export function variablesToSet({ Config, Settings }: Plugin, wanted: string[]): string[] {
  const nameOf = (variable: string): string => variable.replace(/=.*/s, '');
  const current = Settings.Env ?? [];
  const defaults = (Config.Env ?? [])
    .filter(({ Name }) => current.map(nameOf).includes(Name) && !wanted.map(nameOf).includes(Name))
    .map(({ Name, Value }) => `${Name}=${Value ?? ''}`);
  return [...defaults, ...wanted].filter((variable) => !current.includes(variable));
}
