import { BRIDGE_PREFIX, WIREGUARD_PREFIX } from '../names.ts';
import { run } from './commands.ts';

const CHAIN = 'DOCKER-USER';

/**
 * No table can accept what another drops, and Docker drops what is forwarded to or between its bridges. These let
 * balanced connections by. Our own table has dropped, before them, all that must not pass.
 */
const RULES = ['-i', '-o'].map(
  (direction) => `${direction} ${BRIDGE_PREFIX}+ -m conntrack --ctstate DNAT -m comment --comment starling -j ACCEPT`,
);

/** Our own table has dropped all that is not to be relayed. */
const RELAY_RULE = `-i ${WIREGUARD_PREFIX}+ -o ${WIREGUARD_PREFIX}+ -m comment --comment starling -j ACCEPT`;

export function setDockerRules(areWanted: boolean): Promise<void> {
  return setRules(RULES, areWanted);
}

export function setRelayRule(isWanted: boolean): Promise<void> {
  return setRules([RELAY_RULE], isWanted);
}

async function setRules(rules: string[], areWanted: boolean): Promise<void> {
  // An engine that does not use iptables has no such chain, and needs no such rules.
  const listing = await run('iptables', ['--wait', '--list-rules', CHAIN]).catch(() => undefined);
  if (listing === undefined) return;
  const present = listing.split('\n').flatMap((line) => line.split(`-A ${CHAIN} `).slice(1));
  // After the operator's own rules, and before the RETURN with which older engines end the chain.
  const position = present.includes('-j RETURN') ? present.indexOf('-j RETURN') : present.length;
  for (const rule of rules.filter((each) => present.includes(each) !== areWanted)) {
    const change = areWanted ? ['--insert', CHAIN, String(position + 1)] : ['--delete', CHAIN];
    await run('iptables', ['--wait', ...change, ...rule.split(' ')]);
  }
}
