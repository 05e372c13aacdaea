import type { ClusterVolumeSpec, VolumeCreate } from '../../core/engine/volume.ts';
import type { Step } from '../../core/protocol/stacks.ts';
import { firstVersion } from '../store/versioned.ts';
import { pluginOn } from '../volumes/access.ts';
import { checkVolume } from '../volumes/check.ts';
import type { Volume } from '../volumes/records.ts';
import { changesBetween, inWords } from './changes.ts';
import type { FileName } from './files.ts';
import { checkOwner, NEW_ID, named, type Planning, USE_OR_RENAME } from './present.ts';

/** `after` has every cluster volume that a service could mount once the steps are taken. */
export function planVolumes(
  planning: Planning,
  wanted: VolumeCreate[],
  secrets: FileName[],
): { steps: Step[]; after: Volume[] } {
  const { present, findings } = planning;
  const after = present.volumes.filter(({ deleting }) => !deleting);
  const steps = wanted.map((request): Step => {
    const { Name = '' } = request;
    const subject = `volume ${Name}`;
    const spec = findings.attempt(subject, () => checkVolume(request));
    const volume = volumeOf(request, spec ?? {});
    const current = named(present.volumes, Name);
    if (!current) {
      if (spec) checkCreatable(planning, volume, secrets);
      after.push(volume);
      return { Kind: 'volume', Name, Action: 'create', Changes: [] };
    }
    if (current.deleting) findings.refuse(subject, 'it is being removed; wait until it is no longer listed');
    else if (checkOwner(planning, subject, current.labels, USE_OR_RENAME) && spec) {
      const changes = changesBetween(shown(current), shown(volume));
      const fault = `a volume cannot be changed (${inWords(changes)}); to get a new, empty one, give it a new name`;
      if (changes.length > 0) findings.warn(subject, fault);
    }
    return { Kind: 'volume', Name, Action: 'keep', ID: current.id, Changes: [] };
  });
  return { steps, after };
}

function volumeOf(request: VolumeCreate, spec: ClusterVolumeSpec): Volume {
  const { Name: name = '', Driver: driver = '', DriverOpts: options = {}, Labels: labels = {} } = request;
  return { ...firstVersion(`${NEW_ID} ${name}`, 0), name, driver, options, labels, spec, users: {}, publications: {} };
}

/** Its availability is the operator's to set, and it keeps the versions of the secrets that it was made with. */
function shown({ driver, options, labels, spec: { Availability: _, Secrets = [], ...spec } }: Volume): object {
  return {
    Driver: driver,
    Options: options,
    Labels: labels,
    ...spec,
    SecretKeys: Secrets.map(({ Key }) => Key).sort(),
  };
}

function checkCreatable({ present, findings }: Planning, { name, driver, spec }: Volume, secrets: FileName[]): void {
  if (!present.hosts.some(({ node }) => pluginOn(node, driver))) {
    findings.refuse(`volume ${name}`, `no node has the CSI plugin ${driver}; install it on the nodes that need it`);
  }
  for (const { Secret } of spec.Secrets ?? []) {
    if (named(secrets, Secret) || secrets.some(({ id }) => id === Secret)) continue;
    findings.refuse(`volume ${name}`, `there is no secret ${Secret}; create it with \`docker secret create\``);
  }
}
