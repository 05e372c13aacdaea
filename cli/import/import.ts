import { IMPORTS, type Item, Verdict } from '../../core/protocol/imports.ts';
import type { Route } from '../client/cluster.ts';
import type { Snapshot, SwarmFile } from '../swarm/snapshot.ts';
import type { Candidate } from './candidate.ts';
import { type HostPolicy, policiesOf } from './hosts.ts';
import { candidatesOf, type Selection, selectedServices } from './items.ts';
import { decideAll, mayNeedLogin, type Step } from './plan.ts';

export interface ImportOptions extends Selection {
  dryRun: boolean;
  useExisting: boolean;
}

export interface ImportPorts {
  /** Calls the Starling cluster. */
  call(route: Route, reply: typeof Verdict): Promise<Verdict>;
  /** The values of these secrets, by their IDs. */
  readSecrets(secrets: SwarmFile[]): Promise<Map<string, Buffer>>;
  signal: AbortSignal;
}

export interface Report {
  DryRun: boolean;
  Steps: Step[];
  Policies: HostPolicy[];
  /** The services whose images may be private. */
  Logins: string[];
}

/** Each object is made in one commit, after all that it needs. So a run that was cut short is finished by another. */
export async function importSwarm(snapshot: Snapshot, options: ImportOptions, ports: ImportPorts): Promise<Report> {
  const { dryRun, useExisting } = options;
  const post = (verb: 'check' | 'create', item: Item): Promise<Verdict> => {
    ports.signal.throwIfAborted();
    return ports.call({ method: 'POST', path: `${IMPORTS}/${verb}`, body: item }, Verdict);
  };
  const candidates = candidatesOf(snapshot, options);
  const verdicts = new Map<Candidate, Verdict>();
  const check = async (candidate: Candidate): Promise<Verdict> => {
    const verdict = verdicts.get(candidate) ?? (await post('check', withinLimits(candidate)));
    verdicts.set(candidate, verdict);
    return verdict;
  };
  let Steps = await decideAll(candidates, useExisting, check);

  if (!dryRun) {
    const wanted = new Set(candidates.filter((_, at) => Steps[at]?.Action === 'create').map(({ item }) => item.From));
    const values = await ports.readSecrets(snapshot.secrets.filter(({ ID }) => wanted.has(ID)));
    Steps = await decideAll(candidates, useExisting, async (candidate, decide) => {
      const checked = await check(candidate);
      if (decide(checked).Action !== 'create') return checked;
      const outcome = await post('create', withValue(candidate.item, values));
      // What this run made is reported as it was planned.
      return outcome.State === 'imported' ? checked : outcome;
    });
  }

  const isComing = (at: number): boolean => Steps[at]?.Action !== 'refuse';
  const coming = candidates.filter((_, at) => isComing(at)).map(({ item }) => item);
  const services = selectedServices(snapshot, options).filter(({ ID }) => coming.some(({ From }) => From === ID));
  return {
    DryRun: dryRun,
    Steps,
    Policies: policiesOf(snapshot, services),
    Logins: coming.filter(mayNeedLogin).map(({ Name }) => Name),
  };
}

/** Of a service that is refused already, only the name is still in question. */
function withinLimits({ item, refusal }: Candidate): Item {
  return refusal && item.Kind === 'service' ? { ...item, Pins: undefined, Finished: [] } : item;
}

function withValue(item: Item, values: Map<string, Buffer>): Item {
  return item.Kind === 'secret'
    ? { ...item, Spec: { ...item.Spec, Data: values.get(item.From)?.toString('base64') } }
    : item;
}
