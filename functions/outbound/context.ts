import type { NodesContext } from '../nodes/context.ts';
import type { Dialler } from './dialler.ts';
export interface OutboundSettings {
  /** Hosts that may be called even at a loopback or link-local address, each as a URL's `host`. */
  allowedRegistries?: string[];
}

export interface OutboundContext extends NodesContext {
  settings: NodesContext['settings'] & OutboundSettings;
  dialler: Dialler;
}
