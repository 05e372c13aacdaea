import type { ComponentType } from 'preact';
// biome-ignore lint/style/noRestrictedImports: this is the wrapper that the rest must use
import suspend from 'preact-iso/lazy';

/** A component whose code is fetched when it is first shown. If that fails, as after an upgrade, the page says so. */
export function lazy<Props>(load: () => Promise<ComponentType<Props>>): ComponentType<Props> {
  const failed = (error: unknown) => (): never => {
    throw error;
  };
  return suspend(() => load().catch(failed));
}
