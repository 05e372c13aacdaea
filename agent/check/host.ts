import { messageOf } from '../../core/util/log.ts';
import { dial, type Engine } from '../engine/engine.ts';
import { encryptionObstacle, overlayObstacle } from '../network/host/capabilities.ts';
import { isInstalled, run } from '../network/host/commands.ts';
import { EngineInfo, judgeEngine, ListedNetworks } from './engine-settings.ts';
import type { Finding } from './finding.ts';

const TIMEOUT_MS = 15_000;

export async function checkDocker(engine: Engine, endpoint: string, ingressId: string | undefined): Promise<Finding[]> {
  const subject = 'Docker';
  const get = (path: string): Promise<unknown> =>
    engine.call((docker, abortSignal) => dial(docker, { method: 'GET', path, abortSignal }), { timeoutMs: TIMEOUT_MS });
  try {
    const info = EngineInfo.parse(await get('/info'));
    const networks = ListedNetworks.parse(await get('/networks'));
    const forward = await run('iptables', ['--wait', '--list-rules', 'FORWARD']).catch(() => undefined);
    return [
      { subject, verdict: 'ok', detail: `version ${info.ServerVersion} at ${endpoint}` },
      ...judgeEngine({ info, networks, ingressId, forwardRules: forward?.split('\n') }),
    ];
  } catch (error) {
    const detail = messageOf(error);
    const fix = detail.includes('EACCES')
      ? 'Run the agent as root, or as a member of the docker group.'
      : 'Install Docker 20.10 or later and start it (systemctl enable --now docker), or name it with --docker-host.';
    return [{ subject, verdict: 'failure', detail, fix }];
  }
}

/** A node that lacks these still runs the tasks that do not need them. */
export async function checkNetworkTools(address: string): Promise<Finding[]> {
  const noOverlay = await overlayObstacle(address);
  if (noOverlay !== undefined)
    return [lacking('Overlays', 'this node can carry no overlay or ingress port', noOverlay)];
  const noEncryption = await encryptionObstacle();
  return [
    isInstalled('conntrack')
      ? { subject: 'Overlays', verdict: 'ok', detail: `other nodes must reach ${address} on UDP 4789` }
      : lacking('Overlays', 'a UDP client that keeps sending will stay with a task that has gone', 'install conntrack'),
    noEncryption === undefined
      ? {
          subject: 'Encryption',
          verdict: 'ok',
          detail: `other nodes must reach ${address} on UDP 4790, or it must reach a relay`,
        }
      : lacking('Encryption', 'this node can carry no encrypted network', noEncryption),
  ];
}

function lacking(subject: string, detail: string, remedy: string): Finding {
  return { subject, verdict: 'warning', detail, fix: `${remedy.charAt(0).toUpperCase()}${remedy.slice(1)}.` };
}
