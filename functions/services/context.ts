import type { NetworksContext } from '../networks/context.ts';
import type { OutboundContext, OutboundSettings } from '../outbound/context.ts';
import type { RequestsContext } from '../requests/context.ts';
import type { Rankings } from '../scheduler/ranking.ts';

export interface ServicesContext extends NetworksContext, RequestsContext, OutboundContext {
  rankings: Rankings;
  settings: NetworksContext['settings'] & OutboundSettings;
}
