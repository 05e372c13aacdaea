import { parseImageReference } from '../../core/engine/image-reference.ts';
import type { Item, Verdict } from '../../core/protocol/imports.ts';
import { type Candidate, keyOf } from './candidate.ts';
import { homesInWords } from './services.ts';

export interface Step {
  Kind: Item['Kind'];
  Name: string;
  /** `keep` is for what an earlier import made, and `leave` for something else that has the name. */
  Action: 'create' | 'keep' | 'leave' | 'refuse';
  /** Why it is refused. */
  Reason?: string;
  /** What differs from the Swarm. */
  Notes: string[];
}

/** Decides one object from the server's verdict, and from the steps of the objects that it needs, by their keys. */
function stepFor(
  candidate: Candidate,
  verdict: Verdict,
  earlier: ReadonlyMap<string, Decided>,
  useExisting: boolean,
): Decided {
  const { item, notes, isMadeByHand } = candidate;
  const { Kind, Name } = item;
  const decided = (Action: Step['Action'], Notes: string[], Reason?: string): Decided => ({
    step: { Kind, Name, Action, Reason, Notes },
    isUsable: Action === 'leave' ? useExisting || isMadeByHand === true : Action !== 'refuse',
  });
  if (verdict.State === 'imported') return decided('keep', driftOf(item, verdict));
  if (verdict.State === 'taken') {
    if (Kind === 'service') return decided('refuse', [], 'another service has its name; remove that one first');
    if (Kind === 'host') return decided('refuse', [], 'another machine has its name here; rename one of them');
    return decided('leave', [
      `the cluster has a ${Kind} of this name that the import did not make, and it is left as it is`,
    ]);
  }
  const reason = candidate.refusal ?? verdict.Refusal ?? unmetNeed(candidate, earlier);
  return reason === undefined ? decided('create', [...notes, ...verdict.Warnings]) : decided('refuse', [], reason);
}

export interface Decided {
  step: Step;
  /** Whether a service may name it. */
  isUsable: boolean;
}

function unmetNeed({ needs }: Candidate, earlier: ReadonlyMap<string, Decided>): string | undefined {
  const need = needs.find((key) => !earlier.get(key)?.isUsable);
  if (need === undefined) return undefined;
  if (earlier.get(need)?.step.Action !== 'leave') return `it needs the ${need}, which cannot be imported`;
  return `it needs the ${need}, and the one here is not the Swarm's; remove that, or pass --use-existing`;
}

/** A drain in Swarm moves a task to an empty volume, so a pin never follows it unasked. */
function driftOf(item: Item, { Pins: here }: Verdict): string[] {
  if (item.Kind !== 'service' || !item.Pins || !here) return [];
  const Homes = item.Pins.Homes.filter(
    ({ Slot, Node }) => !here.Homes.some((home) => home.Slot === Slot && home.Node === Node),
  );
  if (Homes.length === 0) return [];
  const pinned = here.Homes.length > 0 ? homesInWords(here) : 'no host';
  return [
    `Swarm last ran it on ${homesInWords({ Homes })}, but it is pinned to ${pinned}; "starling pin add" changes that`,
  ];
}

/** Swarm shows neither a service's login nor whether it has one. Only Docker's official images surely need none. */
export function mayNeedLogin(item: Item): boolean {
  if (item.Kind !== 'service') return false;
  const reference = parseImageReference(item.Spec.TaskTemplate?.ContainerSpec?.Image ?? '');
  if (!reference) return false;
  const isHub = /^(index\.)?docker\.io$/.test(reference.registry ?? 'docker.io');
  return !(isHub && /^(library\/)?[^/]+$/.test(reference.repository));
}

/** The steps for all, in order. `verdictOf` may carry a step out, and then answers for what happened. */
export async function decideAll(
  candidates: Candidate[],
  useExisting: boolean,
  verdictOf: (candidate: Candidate, decide: (verdict: Verdict) => Step) => Promise<Verdict>,
): Promise<Step[]> {
  const earlier = new Map<string, Decided>();
  const steps: Step[] = [];
  for (const candidate of candidates) {
    const decide = (verdict: Verdict): Decided => stepFor(candidate, verdict, earlier, useExisting);
    const decided = decide(await verdictOf(candidate, (verdict) => decide(verdict).step));
    earlier.set(keyOf(candidate.item), decided);
    steps.push(decided.step);
  }
  return steps;
}
