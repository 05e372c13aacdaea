import type { FileKind } from '../../core/engine/task-files.ts';
import type { StackFile, Step } from '../../core/protocol/stacks.ts';
import { isZero } from '../http/body.ts';
import { checkFileSpec } from '../secrets/check.ts';
import type { StoredFile } from '../secrets/records.ts';
import { changesBetween } from './changes.ts';
import { checkOwner, NEW_ID, named, type Planning, USE_OR_RENAME } from './present.ts';

const SHA256_OF_NOTHING = 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855';

export type FileName = Pick<StoredFile, 'id' | 'name'>;

/** `after` says what each name will stand for: the stack's files first, and then the cluster's. */
export function planFiles(
  planning: Planning,
  kind: FileKind,
  wanted: StackFile[],
): { steps: Step[]; after: FileName[] } {
  const planned = wanted.map((file) => {
    const step = planFile(planning, kind, file);
    const isNew = step.Action === 'create' || step.Action === 'rotate';
    return { step, id: file.ID ?? (isNew ? NEW_ID : (step.ID ?? NEW_ID)) };
  });
  return {
    steps: planned.map(({ step }) => step),
    after: [...planned.map(({ step, id }) => ({ id, name: step.Name })), ...planning.present.files[kind]],
  };
}

function planFile(planning: Planning, kind: FileKind, file: StackFile): Step {
  const { present, findings } = planning;
  const { Name = '', Labels, Templating, Sha256, ID } = file;
  const subject = `${kind} ${Name}`;
  findings.attempt(subject, () => checkFileSpec(kind, file));
  const fault = faultOfContent(planning, kind, file);
  if (fault) findings.refuse(subject, fault);

  const current = named(present.files[kind], Name);
  const step = { Kind: kind, Name, ID: current?.id, Changes: [] };
  // An earlier version may outlive the one that had the name.
  if (!current) return { ...step, Action: ID ? 'rotate' : 'create' };
  if (!checkOwner(planning, subject, current.labels, USE_OR_RENAME)) return { ...step, Action: 'keep' };

  const isTemplate = !isZero(Templating);
  const Changes = changesBetween(
    { Labels: current.labels, Templating: current.isTemplate },
    { Labels, Templating: isTemplate },
  );
  const isSame = ID
    ? ID === current.id
    : Sha256 === present.hashes.get(current.id) && isTemplate === current.isTemplate;
  if (!isSame) return { ...step, Action: 'rotate', Changes };
  return { ...step, Action: Changes.length > 0 ? 'update' : 'keep', Changes };
}

function faultOfContent(
  { stack, present }: Planning,
  kind: FileKind,
  { Name = '', Sha256, ID }: StackFile,
): string | undefined {
  if (ID) {
    const version = present.files[kind].find(({ id }) => id === ID);
    const isKept = version?.name === Name || (version?.retiredFrom === stack && version.formerNames?.includes(Name));
    return isKept ? undefined : `the version that the release ran with (${ID}) has been removed; deploy from a file`;
  }
  if (!Sha256)
    return 'it has no content, as in a release that ended before storing it; choose another, or deploy from a file';
  return Sha256 === SHA256_OF_NOTHING ? `it is empty; a ${kind} needs at least one byte` : undefined;
}
