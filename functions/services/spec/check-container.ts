import type { ContainerSpec } from '../../../core/engine/container-spec.ts';
import { parseImageReference } from '../../../core/engine/image-reference.ts';
import { isZero } from '../../http/body.ts';
import { firstRepeat, notNegative, oneOf } from '../../http/checks.ts';
import { invalid } from '../../http/errors.ts';
import { checkFiles } from './check-files.ts';

/** Throws on what Swarm would refuse, and returns warnings. Mount paths are for the node to check. */
export function checkContainer(container: ContainerSpec | undefined): string[] {
  if (!container) throw invalid('ContainerSpec: missing in service spec');
  const { Image, Mounts = [], Healthcheck = {}, Privileges = {} } = container;
  if (!Image) throw invalid('ContainerSpec: image reference must be provided');
  if (!parseImageReference(Image)) throw invalid(`ContainerSpec: "${Image}" is not a valid repository/tag`);

  const repeated = firstRepeat(Mounts.map(({ Target }) => Target ?? ''));
  if (repeated !== undefined) throw invalid(`ContainerSpec: duplicate mount point: ${repeated}`);
  for (const { Type, BindOptions } of Mounts) {
    oneOf('mount type', Type, ['bind', 'volume', 'tmpfs', 'image', 'cluster', 'npipe']);
    oneOf('mount propagation', BindOptions?.Propagation, [
      'private',
      'rprivate',
      'shared',
      'rshared',
      'slave',
      'rslave',
    ]);
  }

  for (const field of ['Interval', 'Timeout', 'StartPeriod', 'StartInterval'] as const) {
    const duration = Healthcheck[field];
    if (duration && duration < 1e6) throw invalid(`ContainerSpec: ${field} in HealthConfig cannot be less than 1ms`);
  }
  notNegative('ContainerSpec: StopGracePeriod', container.StopGracePeriod);
  oneOf('isolation', container.Isolation, ['default', 'process', 'hyperv']);
  oneOf('seccomp mode', Privileges.Seccomp?.Mode, ['default', 'unconfined', 'custom']);
  oneOf('AppArmor mode', Privileges.AppArmor?.Mode, ['default', 'disabled']);
  checkFiles(container);

  return windowsFields(container).map((field) => `${field} is for Windows, so a Linux node will reject the tasks`);
}

/** A stack for a mixed fleet may hold services that are constrained to Windows nodes, and so never run. */
function windowsFields({ Privileges, Isolation, Mounts = [] }: ContainerSpec): string[] {
  return [
    ...(isZero(Privileges?.CredentialSpec) ? [] : ['CredentialSpec']),
    ...(Isolation && Isolation !== 'default' ? [`the isolation ${Isolation}`] : []),
    ...(Mounts.some(({ Type }) => Type === 'npipe') ? ['an npipe mount'] : []),
  ];
}
