import { type Calls, QUIET_MS } from '../../data-plane.ts';
import type { NetworkPlan } from '../plan.ts';
import { type Rule, set } from './rule.ts';

/** In the bridge table, the addresses here that were lately called in each way. A reload keeps them. */
export const CALL_SETS: Record<keyof Calls, string> = { direct: 'called', balanced: 'balanced' };

/** Notes who is still called, so that a task is not stopped under its clients. */
export function callRules({ subnet, tunnel, gateway, peers }: NetworkPlan): Rule[] {
  const toTask = `oifname != "${tunnel.device}" ip daddr ${subnet}`;
  const opening = 'tcp flags & (syn | ack) == syn';
  // Whatever a node balances, it sends from its own address.
  const fromNode = `ip saddr ${set([gateway, ...peers.map(({ overlayAddress }) => overlayAddress)])}`;
  const note = (kind: keyof Calls): string => `update @${CALL_SETS[kind]} { ip daddr timeout ${QUIET_MS}ms }`;
  return [
    ['leaving', `${toTask} ${opening} ${note('direct')}`],
    ['leaving', `${toTask} ${opening} ${fromNode} ${note('balanced')}`],
    // From port 53 come the resolver's replies.
    ['leaving', `${toTask} udp sport != 53 ${fromNode} ${note('balanced')}`],
  ];
}
