import { claimAddresses } from '../networks/attach.ts';
import { claimPorts } from '../networks/ports.ts';
import type { Commit, Store } from '../store/store.ts';
import type { Service } from './records.ts';
import { claimReferences } from './references.ts';
import { reindex } from './stack-index.ts';

/**
 * Adds to the commit what takes a service from all that it held to all that it now needs, and returns it with what it
 * was given, to be written in the same commit. A removed service needs nothing. Throws `Unavailable` on a refusal.
 */
type Claim = (store: Store, commit: Commit, before: Service | undefined, after: Service) => Promise<Service>;

/** Ports come before addresses, because a service's place on the ingress network lists them. */
const CLAIMS: Claim[] = [claimReferences, claimPorts, claimAddresses];

export const claimAll: Claim = async (store, commit, before, after) => {
  let service = after;
  for (const claim of CLAIMS) service = await claim(store, commit, before, service);
  reindex(commit, before, service);
  return service;
};
