import type { NetworkView } from '../../core/protocol/networks.ts';
import { engineNameOf } from './names.ts';

/** The networks, by ID, whose name or subnet a removed one still has on this node, and what to do about each. */
export function blockedNetworks(views: NetworkView[]): Map<string, string> {
  const removed = views.filter((view) => view.removed);
  const blocked = new Map<string, string>();
  for (const view of views.filter((each) => !each.removed)) {
    const old = removed.find((each) => each.subnet === view.subnet || engineNameOf(each) === engineNameOf(view));
    if (old === undefined) continue;
    blocked.set(
      view.id,
      `network ${view.name} waits for the containers of the removed network ${old.name} to leave this node; ` +
        `if they do not, stop those that \`docker ps --filter network=${engineNameOf(old)}\` lists there`,
    );
  }
  return blocked;
}
