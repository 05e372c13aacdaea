import { expect, test } from 'vitest';
import { z } from 'zod';
import { DriverOptions } from '../../../core/driver/options.ts';
import { ServiceSpec } from '../../../core/engine/service-spec.ts';
import { VolumeCreate } from '../../../core/engine/volume.ts';
import { Rotation } from '../../../core/protocol/releases.ts';
import { StackFile } from '../../../core/protocol/stacks.ts';
import { FILE, NETWORK, VOLUME } from '../../../functions/confinement/objects.ts';
import { judge, open, type Rule } from '../../../functions/confinement/rules.ts';
import { closedFields, OPTIONS, SERVICE } from '../../../functions/confinement/service-fields.ts';
import { NetworkRequest } from '../../../functions/networks/check-network.ts';
import { FileSpec } from '../../../functions/secrets/check.ts';
import { withDefaults } from '../../../functions/services/spec/defaults.ts';

/** The fields that no rule decides. To open a whole object decides nothing of the fields that it may gain. */
function undecided(schema, rule: Rule | undefined, path = ''): string[] {
  if (rule === undefined) return [path];
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodArray) return undecided(schema.unwrap(), rule, path);
  if (!(schema instanceof z.ZodObject)) return [];
  if (typeof rule === 'function') return rule === open ? [path] : [];
  return Object.entries(schema.shape).flatMap(([name, inner]) => undecided(inner, rule[name], `${path}.${name}`));
}

test.each([
  ['service', ServiceSpec, SERVICE],
  ['task option', DriverOptions, OPTIONS],
  ['network', NetworkRequest, NETWORK],
  ['volume', VolumeCreate, VOLUME],
  ['file', FileSpec, FILE],
  ["stack's file", StackFile, FILE],
  ['rotation', Rotation, FILE],
])('each field of a %s is open, or knowingly closed', (_, schema, rule) => {
  expect(undecided(schema, rule)).toEqual([]);
  expect(undecided(schema.extend({ Novel: z.string() }), rule)).toEqual(['.Novel']);
});

test('a field with no rule is closed', () => {
  expect(judge(SERVICE, { Mode: { Global: { Novel: {} } }, constructor: 1 })).toEqual([
    { field: 'Mode.Global.Novel', right: 'field.unlisted' },
    { field: 'constructor', right: 'field.unlisted' },
  ]);
});

const template = (TaskTemplate) => ({ TaskTemplate });
const container = (ContainerSpec) => template({ ContainerSpec });
const mount = (fields) => container({ Mounts: [{ Target: '/data', ...fields }] });
const driver = (DriverConfig) => mount({ Type: 'volume', VolumeOptions: { DriverConfig } });
const option = (name, value) => container({ Labels: { [`starling.docker.${name}`]: value } });

test.each([
  ['Mounts[0].Type', 'host.mount', mount({ Type: 'bind', Source: '/var/run/docker.sock', ReadOnly: true })],
  ['Mounts[0].Type', 'host.mount', mount({ Source: '/' })],
  ['Mounts[0].Type', 'host.mount', mount({ Type: '', Source: '/' })],
  ['Mounts[0].Type', 'host.mount', mount({ Type: 'npipe' })],
  ['Mounts[0].Type', 'host.mount', mount({ Type: 'image', Source: 'private:1' })],
  ['Options.device', 'host.mount', driver({ Options: { device: '/dev/sda' } })],
  ['Options.o', 'host.mount', driver({ Name: 'local', Options: { o: '' } })],
  ['DriverConfig.Name', 'host.plugin', driver({ Name: 'rexray' })],
  ['Options[0][0]', 'host.mount', mount({ Type: 'tmpfs', TmpfsOptions: { Options: [['dev']] } })],
  ['CapabilityAdd[1]', 'host.privilege', container({ CapabilityAdd: ['CHOWN', 'cap_sys_admin'] })],
  ['CapabilityAdd[0]', 'host.privilege', container({ CapabilityAdd: ['ALL'] })],
  ['Sysctls.kernel.core_pattern', 'host.privilege', container({ Sysctls: { 'kernel.core_pattern': '' } })],
  ['Seccomp.Mode', 'host.privilege', container({ Privileges: { Seccomp: { Mode: 'unconfined' } } })],
  ['AppArmor.Mode', 'host.privilege', container({ Privileges: { AppArmor: { Mode: 'disabled' } } })],
  ['SELinuxContext', 'host.privilege', container({ Privileges: { SELinuxContext: { Level: 's0' } } })],
  ['CredentialSpec', 'host.privilege', container({ Privileges: { CredentialSpec: { File: 'a' } } })],
  ['Configs[0].Runtime', 'host.privilege', container({ Configs: [{ Runtime: {} }] })],
  ['OomScoreAdj', 'host.privilege', container({ OomScoreAdj: -1 })],
  ['Ulimits[0].Name', 'host.privilege', container({ Ulimits: [{ Name: 'rtprio', Hard: 99 }] })],
  ['service.name', 'label.reserved', container({ Labels: { 'com.docker.swarm.service.name': 'blog_web' } })],
  ['starling.volume.x', 'label.reserved', container({ Labels: { 'starling.volume.x': '' } })],
  ['Starling.novel', 'label.reserved', { Labels: { 'Starling.novel': '' } }],
  ['Runtime', 'host.plugin', template({ Runtime: 'plugin' })],
  ['Runtime', 'host.plugin', template({ Runtime: 'attachment' })],
  ['PluginSpec', 'host.plugin', template({ PluginSpec: { Remote: 'plugin:1' } })],
  ['LogDriver.Name', 'host.log', template({ LogDriver: { Name: 'syslog' } })],
  ['Options.syslog-address', 'host.log', template({ LogDriver: { Options: { 'syslog-address': 'unix:///a' } } })],
  [
    'GenericResources[0]',
    'host.device',
    template({ Resources: { Reservations: { GenericResources: [{ DiscreteResourceSpec: { Kind: 'gpu' } }] } } }),
  ],
  ['sysctls', 'host.privilege', { Networks: [{ DriverOpts: { 'com.docker.network.endpoint.sysctls': 'a' } }] }],
  ['privileged', 'host.privilege', option('privileged', 'true')],
  ['devices[0]', 'host.device', option('devices', '[{"host_path": "/dev/fuse"}]')],
  ['security_opt[0]', 'host.privilege', option('security_opt', '["seccomp:unconfined"]')],
  ['mounts[0].Type', 'host.mount', option('mounts', '[{"type": "bind", "source": "/", "target": "/a"}]')],
  ['volumes[1]', 'host.mount', option('volumes', '["shop_a:/a", "/:/host"]')],
  ['volume_driver', 'host.plugin', option('volume_driver', 'rexray')],
  ['load', 'host.mount', option('load', 'private.tar')],
  ...['network_mode', 'pid_mode', 'ipc_mode'].flatMap((name) =>
    ['host', 'container:other'].map((mode) => [name, 'host.namespace', option(name, mode)]),
  ),
  ...['uts_mode', 'userns_mode'].map((name) => [name, 'host.namespace', option(name, 'host')]),
  ['network_mode', 'host.namespace', option('network_mode', 'blog_default')],
])('%s needs %s (%#)', (field, right, spec) => {
  const refusals = closedFields(ServiceSpec.parse(spec));
  expect(refusals.map((each) => [each.field.slice(-field.length), each.right])).toEqual([[field, right]]);
});

test.each([
  container({ Privileges: { CredentialSpec: {}, SELinuxContext: {}, Seccomp: {}, AppArmor: {} }, DNSConfig: {} }),
  container({ CapabilityDrop: ['ALL'], CapabilityAdd: ['CAP_NET_BIND_SERVICE'], OomScoreAdj: 0, Sysctls: {} }),
  template({ Runtime: '', LogDriver: { Name: 'json-file', Options: { 'max-size': '1m' } }, PluginSpec: {} }),
  mount({ Type: 'Volume', BindOptions: {}, ClusterOptions: {}, VolumeOptions: { DriverConfig: {} } }),
  mount({ Type: 'tmpfs', TmpfsOptions: { SizeBytes: 1, Options: [['noexec']] } }),
  option('privileged', 'false'),
  option('mounts', '[{"type": "tmpfs", "target": "/tmp"}]'),
  { Labels: { 'traefik.enable': 'true', 'starling.cron': '@daily', 'com.docker.stack.image': 'app' } },
])('what asks nothing of the host passes, with its defaults too (%#)', (given) => {
  const spec = ServiceSpec.parse(given);
  expect([...closedFields(spec), ...closedFields(withDefaults(spec))]).toEqual([]);
});
