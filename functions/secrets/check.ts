import type { z } from 'zod';
import { Driver, struct, text, textMap } from '../../core/engine/scalars.ts';
import { type FileKind, SIZE_LIMITS } from '../../core/engine/task-files.ts';
import { checkPayload } from '../../core/template/task-templates.ts';
import { isZero } from '../http/body.ts';
import { refusingBadTemplates } from '../http/checks.ts';
import { badRequest, invalid, unimplemented } from '../http/errors.ts';
import { checkLabels } from '../http/labels.ts';

export const FileSpec = struct({ Name: text, Labels: textMap, Data: text, Driver, Templating: Driver });
export type FileSpec = z.infer<typeof FileSpec>;

export const MAX_NAME_LENGTH = 64;

export function dataOf({ Data = '' }: FileSpec): Buffer {
  const encoded = Data.replace(/[\r\n]/g, '');
  if (encoded.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(encoded)) throw badRequest('Data must be base64');
  return Buffer.from(encoded, 'base64');
}

export function checkFileName(name: string): void {
  if (name.length > MAX_NAME_LENGTH || !/^[a-z0-9]([\w.-]*[a-z0-9])?$/i.test(name)) {
    throw invalid('invalid name, only 64 [a-zA-Z0-9-_.] characters allowed, and the start and end must be [a-zA-Z0-9]');
  }
}

/** All that can be checked without the value. */
export function checkFileSpec(kind: FileKind, { Name: name = '', Labels, Driver, Templating }: FileSpec): void {
  checkFileName(name);
  checkLabels(Labels);
  if (!isZero(Driver)) throw unimplemented(`${kind} drivers are not supported; give the value itself`);
  if (!isZero(Templating) && Templating?.Name !== 'golang') {
    throw invalid(`unknown template driver "${Templating?.Name ?? ''}"; use golang`);
  }
}

export function checkFile(kind: FileKind, spec: FileSpec, data: Buffer): void {
  checkFileSpec(kind, spec);
  if (data.length === 0 || data.length >= SIZE_LIMITS[kind]) {
    throw invalid(`${kind} data must be larger than 0 and less than ${SIZE_LIMITS[kind]} bytes`);
  }
  if (!isZero(spec.Templating)) refusingBadTemplates(() => checkPayload({ kind, name: spec.Name ?? '', data }));
}
