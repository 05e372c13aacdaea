import type { NodeConfig } from '../../config/schema.ts';
import type { Engine } from '../../engine/engine.ts';
import type { Scope } from '../../runtime/scope.ts';
import type { StateStore } from '../../runtime/state-store.ts';
import type { Logins } from '../logins/logins.ts';
import type { Transfers } from './transfers.ts';

/** What it takes to fetch an image or a plugin. */
export interface FetchParts {
  scope: Scope;
  config: NodeConfig;
  engine: Engine;
  store: StateStore;
  logins: Logins;
  transfers: Transfers;
}
