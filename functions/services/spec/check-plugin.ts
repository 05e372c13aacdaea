import { parseImageReference } from '../../../core/engine/image-reference.ts';
import type { ServiceSpec } from '../../../core/engine/service-spec.ts';
import { isZero } from '../../http/body.ts';
import { firstRepeat } from '../../http/checks.ts';
import { badRequest, invalid } from '../../http/errors.ts';
import { modeOf } from '../mode.ts';

/** For a service whose runtime is `plugin`. Returns warnings of what will have no effect. */
export function checkPlugin(spec: ServiceSpec): string[] {
  const { PluginSpec, ContainerSpec, NetworkAttachmentSpec, Resources, LogDriver, Networks } = spec.TaskTemplate ?? {};
  if (!isZero([ContainerSpec, NetworkAttachmentSpec])) throw badRequest('mismatched Runtime and *Spec fields');
  if (PluginSpec === undefined) throw badRequest('plugin spec must be set');
  if (modeOf(spec) !== 'global') throw badRequest('plugins must use global mode');
  if ([spec.UpdateConfig, spec.RollbackConfig].some((config) => config?.Order === 'start-first')) {
    throw invalid('a node has one copy of a plugin, so the order of its updates and rollbacks must be stop-first');
  }
  if (!isZero([Networks, spec.Networks, spec.EndpointSpec?.Ports])) {
    throw invalid('a plugin joins no network and publishes no port; leave them out');
  }

  const { Name, Remote = '', Privileges = [], Env = [] } = PluginSpec;
  if (!parseImageReference(Remote)) {
    throw invalid(`PluginSpec: Remote must name a plugin in a registry, such as vieux/sshfs:latest, not "${Remote}"`);
  }
  if (Name && (!parseImageReference(Name) || Name.includes('@'))) {
    throw invalid(`PluginSpec: Name must be a lower-case name with no digest, such as sshfs, not "${Name}"`);
  }
  if (Privileges.some((privilege) => !privilege.Name)) throw invalid('PluginSpec: each privilege needs its Name');
  const malformed = Env.findIndex((variable) => !/^[^=.]+=/.test(variable));
  if (malformed >= 0) throw invalid(`PluginSpec: Env[${malformed}] must be NAME=VALUE, with no dot in the name`);
  const repeated = firstRepeat(Env.map((variable) => variable.replace(/=.*/s, '')));
  if (repeated) throw invalid(`PluginSpec: Env sets ${repeated} twice`);
  return isZero([Resources?.Limits, LogDriver]) ? [] : ['limits and log drivers have no effect on a plugin'];
}
