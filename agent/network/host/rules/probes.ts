import { PROBE_PORT } from '../../prober.ts';
import type { NetworkPlan } from '../plan.ts';
import type { Rule } from './rule.ts';

/** A probe is refused as at any closed port, even if the network is internal, or the host filters or publishes it. */
export function probeRules({ bridge, gateway }: NetworkPlan): Rule[] {
  const probe = (protocol: string): string => `iifname "${bridge}" ip daddr ${gateway} ${protocol} dport ${PROBE_PORT}`;
  return [
    ['balance', `${probe('tcp')} accept`],
    ['balance', `${probe('udp')} accept`],
    ['input', `${probe('tcp')} reject with tcp reset`],
    ['input', `${probe('udp')} reject`],
  ];
}
