import manifest from '../../package.json' with { type: 'json' };

export const VERSION: string = manifest.version;

/** The range of the Engine API that the control plane serves. */
export const API_VERSION = '1.52';
export const MIN_API_VERSION = '1.24';

export function compareVersions(a: string, b: string): number {
  return a.localeCompare(b, 'en', { numeric: true });
}
