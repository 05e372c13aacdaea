import { expect, test } from 'vitest';
import { EngineInfo, judgeEngine } from '../../../agent/check/engine-settings.ts';

const INFO = {
  ServerVersion: '29.0.0',
  OSType: 'linux',
  OperatingSystem: 'Debian GNU/Linux 13 (trixie)',
  IPv4Forwarding: true,
  LoggingDriver: 'json-file',
  SecurityOptions: ['name=seccomp,profile=builtin', 'name=cgroupns'],
  FirewallBackend: { Driver: 'iptables' },
  Swarm: { LocalNodeState: 'inactive' },
};
const NFTABLES = { FirewallBackend: { Driver: 'nftables+firewalld' } };
const ACCEPT = { forwardRules: ['-P FORWARD ACCEPT'] };
const withIngress = (Options) => ({
  ...ACCEPT,
  ingressId: 'abc',
  networks: [{ Name: 'bridge' }, { Name: 'starling-abc', Labels: { 'starling.network.id': 'abc' }, Options }],
});

function judge(info, facts = {}) {
  const usual = { networks: [{ Name: 'bridge' }], forwardRules: ['-P FORWARD DROP', '-A FORWARD -j DOCKER-USER'] };
  const faults = judgeEngine({ ...usual, ...facts, info: EngineInfo.parse({ ...INFO, ...info }) });
  return faults.map(({ verdict, detail, fix }) => `${verdict}: ${detail}. ${fix}`);
}

test.each([
  ['the defaults', {}, {}],
  ['no word of its firewall', { FirewallBackend: undefined, SecurityOptions: null }, {}],
  ['rules that this user cannot read', {}, { forwardRules: undefined }],
  ['nftables', NFTABLES, withIngress({ 'com.docker.network.bridge.gateway_mode_ipv4': 'nat-unprotected' })],
  ['iptables and an old ingress network', {}, { ...withIngress({}), forwardRules: ['-A FORWARD -j DOCKER-USER'] }],
])('an engine with %s passes', (_, info, facts) => {
  expect(judge(info, facts)).toEqual([]);
});

test.each([
  [/^failure: .*swarm mode/, { Swarm: { LocalNodeState: 'active' } }, {}],
  [/^failure: .*windows containers/, { OSType: 'windows' }, {}],
  [/^warning: .*rootless/, { SecurityOptions: ['name=rootless'] }, ACCEPT],
  [/^warning: .*Docker Desktop/, { OperatingSystem: 'Docker Desktop' }, ACCEPT],
  [/^warning: .*userns-remap/, { SecurityOptions: ['name=userns'] }, {}],
  [/^warning: .*log-driver/, { LoggingDriver: 'none' }, {}],
  [/^warning: .*"bridge": "none"/, {}, { networks: [] }],
  [/^warning: .*ip_forward/, { IPv4Forwarding: false }, {}],
  [/^warning: .*"iptables": false/, {}, ACCEPT],
  [/^warning: .*FORWARD ACCEPT/, NFTABLES, {}],
  [/^warning: .*docker network rm starling-abc/, NFTABLES, withIngress({})],
])('a setting is named, with its fix: %s', (words, info, facts) => {
  expect(judge(info, facts)).toEqual([expect.stringMatching(words)]);
});
