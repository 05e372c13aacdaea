import type { SecretsContext } from '../secrets/context.ts';
import type { ServicesContext } from '../services/context.ts';

export type ReleasesContext = ServicesContext & SecretsContext;
