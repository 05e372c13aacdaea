import { invalid } from './errors.ts';

const MAX_LABEL_BYTES = 64 * 1024;

export function checkLabels(labels: Record<string, string> | undefined): void {
  if (Buffer.byteLength(JSON.stringify(labels ?? {})) > MAX_LABEL_BYTES) {
    throw invalid(`labels may take up ${MAX_LABEL_BYTES} bytes in all; keep large values in a config`);
  }
}
