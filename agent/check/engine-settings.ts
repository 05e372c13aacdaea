import { z } from 'zod';
import { flag, text, textMap, texts } from '../../core/engine/scalars.ts';
import { GATEWAY_MODE, ID_LABEL, UNPROTECTED } from '../network/host/engine-networks.ts';
import type { Finding } from './finding.ts';

export const EngineInfo = z.object({
  ServerVersion: text,
  OSType: text,
  OperatingSystem: text,
  IPv4Forwarding: flag,
  LoggingDriver: text,
  SecurityOptions: texts.nullish(),
  /** From Docker 28.1, as `iptables` or `nftables`, perhaps with `+firewalld`. */
  FirewallBackend: z.object({ Driver: text }).nullish(),
  Swarm: z.object({ LocalNodeState: text.optional() }).optional(),
});

export const ListedNetworks = z.array(z.object({ Name: text, Labels: textMap.nullish(), Options: textMap.nullish() }));

export interface EngineFacts {
  info: z.infer<typeof EngineInfo>;
  networks: z.infer<typeof ListedNetworks>;
  /** The cluster's ID of the ingress network, if the node carries it. */
  ingressId: string | undefined;
  /** The lines of `iptables --list-rules FORWARD`, if they could be read. */
  forwardRules: string[] | undefined;
}

type Fault = Exclude<Finding, { verdict: 'ok' }>;
type Judge = (facts: EngineFacts) => Omit<Fault, 'subject'> | false;

const failure = (detail: string, fix: string): Omit<Fault, 'subject'> => ({ verdict: 'failure', detail, fix });
const warning = (detail: string, fix: string): Omit<Fault, 'subject'> => ({ verdict: 'warning', detail, fix });

const has = ({ info }: EngineFacts, option: string): boolean => !!info.SecurityOptions?.includes(`name=${option}`);
const usesNftables = ({ info }: EngineFacts): boolean => !!info.FirewallBackend?.Driver.startsWith('nftables');
/** Its bridges and its firewall are not the host's. */
const isEnclosed = (facts: EngineFacts): boolean =>
  has(facts, 'rootless') || facts.info.OperatingSystem === 'Docker Desktop';

const JUDGES: Judge[] = [
  ({ info }) =>
    (info.Swarm?.LocalNodeState || 'inactive') !== 'inactive' &&
    failure(
      'it is in swarm mode',
      'Move it with `starling import` and `starling host add --from-swarm`, or run `docker swarm leave` if it holds no data.',
    ),
  ({ info }) =>
    info.OSType !== 'linux' &&
    failure(`it runs ${info.OSType} containers`, 'Use an engine that runs Linux containers.'),
  (facts) =>
    isEnclosed(facts) &&
    warning(
      'it is rootless or Docker Desktop, so this node can carry no overlay or ingress port',
      'For those, use an engine that runs as root on this host.',
    ),
  (facts) =>
    has(facts, 'userns') &&
    warning(
      'with userns-remap, a task cannot open the Docker socket, or a secret that only its owner may read',
      'Remove userns-remap from daemon.json, or give such services the option userns_mode=host.',
    ),
  ({ info }) =>
    info.LoggingDriver === 'none' &&
    warning(
      'its log-driver is none, so `docker service logs` shows nothing from this node',
      'Set another log-driver in daemon.json, or give each service its own.',
    ),
  ({ networks }) =>
    !networks.some(({ Name }) => Name === 'bridge') &&
    warning('its bridge is none, so a task on no overlay has no network', 'Remove "bridge": "none" from daemon.json.'),
  ({ info }) =>
    !info.IPv4Forwarding &&
    warning(
      'IPv4 forwarding is off, so tasks reach nothing beyond their networks and ingress ports answer no other host',
      'Set net.ipv4.ip_forward=1 in /etc/sysctl.d, and run `sysctl --system`.',
    ),
  (facts) =>
    !usesNftables(facts) &&
    !isEnclosed(facts) &&
    facts.forwardRules?.includes('-A FORWARD -j DOCKER-USER') === false &&
    warning(
      'iptables shows none of its rules, so tasks may have no way out and ingress ports may be dropped',
      'Remove "iptables": false from daemon.json, see that it and the agent use the same iptables (nft or legacy), and restart it.',
    ),
  (facts) =>
    usesNftables(facts) &&
    !!facts.forwardRules?.includes('-P FORWARD DROP') &&
    warning(
      "its firewall-backend is nftables, and iptables' FORWARD chain drops what that lets through",
      'Run `iptables --policy FORWARD ACCEPT`, and keep it so in whatever sets it at boot.',
    ),
  (facts) => {
    const ingress = facts.networks.find(({ Labels }) => facts.ingressId && Labels?.[ID_LABEL] === facts.ingressId);
    return (
      usesNftables(facts) &&
      ingress !== undefined &&
      ingress.Options?.[GATEWAY_MODE] !== UNPROTECTED &&
      warning(
        'its firewall-backend is nftables, which closes the ingress network that was made here before Docker 28',
        `Drain the node and run \`docker network rm ${ingress.Name}\` on it. The agent makes the network again.`,
      )
    );
  },
];

/** The engine's settings that cost the node a feature, or rule it out. */
export function judgeEngine(facts: EngineFacts): Fault[] {
  return JUDGES.map((judge) => judge(facts)).flatMap((fault) => (fault ? [{ subject: 'Docker', ...fault }] : []));
}
