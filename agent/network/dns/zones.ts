import type { NetworkView } from '../../../core/protocol/networks.ts';
import { isDefined, unique } from '../../../core/util/collections.ts';
import { isWithin } from '../addresses.ts';
import type { NodeNetworks } from '../data-plane.ts';
import { engineNameOf } from '../names.ts';

/** The names of one network, in lower case. */
export class Zone {
  readonly view: NetworkView;
  readonly #addresses = new Map<string, string[]>();
  readonly #tasks = new Map<string, { service: string; address: string }>();
  /** Host names and container IDs. A service's name or alias comes before them. */
  readonly #hosts = new Map<string, string[]>();
  readonly #names = new Map<string, string>();

  constructor(view: NetworkView) {
    this.view = view;
    for (const { name, aliases, virtualIp, endpoints } of view.services) {
      const tasks = endpoints.map(({ address }) => address);
      for (const each of [name, ...aliases]) {
        add(this.#addresses, each, virtualIp === undefined ? tasks : [virtualIp]);
        add(this.#addresses, `tasks.${each}`, tasks);
      }
      if (virtualIp !== undefined) this.#names.set(virtualIp, `${name}.${view.name}`);
      for (const { taskId, nodeId, address, slot, names } of endpoints) {
        this.#tasks.set(taskId, { service: name.toLowerCase(), address });
        for (const each of names ?? []) add(this.#hosts, each, [address]);
        // An older control plane tells no slot.
        const place = names && (slot || nodeId);
        this.#names.set(address, [name, place, taskId, view.name].filter(isDefined).join('.'));
      }
    }
  }

  /** Empty for a service with nothing to list. As in Docker, the network's name may follow any name. */
  addressesOf(name: string): string[] | undefined {
    // An engine ends the names of its own containers with its name for the network, and they may be passed on.
    const suffixes = [this.view.name, engineNameOf(this.view)].map((network) => `.${network.toLowerCase()}`);
    const suffix = suffixes.find((each) => name.endsWith(each));
    return this.#find(name) ?? (suffix === undefined ? undefined : this.#find(name.slice(0, -suffix.length)));
  }

  nameOf(address: string): string | undefined {
    return this.#names.get(address);
  }

  #find(name: string): string[] | undefined {
    // A container's name is its service's, its slot and its task's ID, and the ID alone tells which.
    const task = this.#tasks.get(name.slice(name.lastIndexOf('.') + 1));
    if (task !== undefined && name.startsWith(`${task.service}.`)) return [task.address];
    return this.#addresses.get(name) ?? this.#hosts.get(name);
  }
}

function add(records: Map<string, string[]>, name: string, addresses: string[]): void {
  const key = name.toLowerCase();
  records.set(key, unique([...(records.get(key) ?? []), ...addresses]));
}

export interface Asker {
  zones: Zone[];
  /** Whether names that are not the cluster's go to the host's resolvers. */
  mayRecurse: boolean;
  /** Its TCP queries do not come here, so it must not be told that an answer is cut short. */
  isUdpOnly?: boolean;
}

/** Who may ask, by source address, and what each may see. */
export class Zones {
  readonly #zones: Map<string, Zone>;
  readonly #tasks = new Map<string, Asker>();

  constructor({ views, tasks }: Pick<NodeNetworks, 'views' | 'tasks'>) {
    this.#zones = new Map(views.filter(({ ingress }) => !ingress).map((view) => [view.id, new Zone(view)]));
    const internal = new Set(views.filter((view) => view.internal).map(({ id }) => id));
    for (const { addresses, hasOwnResolvers } of tasks) {
      const zones = addresses.map(({ networkId }) => this.#zones.get(networkId)).filter(isDefined);
      const mayRecurse = !hasOwnResolvers && addresses.some(({ networkId }) => !internal.has(networkId));
      for (const { address } of addresses) this.#tasks.set(address, { zones, mayRecurse });
    }
  }

  get all(): Zone[] {
    return [...this.#zones.values()];
  }

  askerAt(address: string): Asker | undefined {
    return this.#tasks.get(address) ?? this.#plainContainerAt(address);
  }

  #plainContainerAt(address: string): Asker | undefined {
    const zone = this.all.find(({ view }) => isWithin(address, view.lease.engineRange));
    return zone && { zones: [zone], mayRecurse: !zone.view.internal };
  }
}
