import { SortedList } from '../../core/util/sorted-list.ts';
import { type Choice, isBetter } from './choose.ts';

/** What a node, or all the nodes that share a label's value, have to offer a service. */
export interface Offer {
  replicas: number;
  /** Absent if none can take a task. */
  best?: Choice;
}

/** Nodes in order of merit, with a level for each spread preference. It makes `chooseHost`'s choice without a search. */
export class Tiers {
  #replicas = 0;
  readonly #offers = new Map<string, Offer>();
  readonly #below = new Map<string, Tiers>();
  readonly #choices = new SortedList<Choice>(isBetter);

  get replicas(): number {
    return this.#replicas;
  }

  get best(): Choice | undefined {
    return this.#choices.first();
  }

  /** `labels` are the node's values for the preferences. With no offer, it is withdrawn. */
  set(labels: string[], nodeId: string, offer: Offer | undefined): void {
    const [label, ...rest] = labels;
    this.#replace(label ?? nodeId, label === undefined ? offer : this.#setBelow(label, rest, nodeId, offer));
  }

  #setBelow(label: string, labels: string[], nodeId: string, offer: Offer | undefined): Offer {
    const peers = this.#below.get(label) ?? new Tiers();
    this.#below.set(label, peers);
    peers.set(labels, nodeId, offer);
    const { replicas, best } = peers;
    return { replicas, best: best && { host: best.host, rank: [replicas, ...best.rank] } };
  }

  #replace(name: string, offer: Offer | undefined): void {
    const old = this.#offers.get(name);
    this.#replicas += (offer?.replicas ?? 0) - (old?.replicas ?? 0);
    if (old?.best) this.#choices.delete(old.best);
    if (offer?.best) this.#choices.add(offer.best);
    if (offer) this.#offers.set(name, offer);
    else this.#offers.delete(name);
  }
}
