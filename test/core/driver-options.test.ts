import { expect, test } from 'vitest';
import { checkOptions } from '../../core/driver/clashes.ts';
import { matchesPath } from '../../core/driver/paths.ts';
import { optionLabels } from '../support/option-labels.ts';

function check(options: object, { container = {}, template = {}, ports = [] } = {}) {
  const ContainerSpec = { Labels: optionLabels(options), ...container };
  checkOptions({ TaskTemplate: { ContainerSpec, ...template }, EndpointSpec: { Ports: ports } });
}

test.each([
  [{ privilged: true }, 'privilged: unknown option; did you mean starling.docker.privileged?'],
  [{ ShmSize: '1g' }, 'ShmSize: unknown option; did you mean starling.docker.shm_size?'],
  [{ ipv4: '10.0.0.1' }, 'ipv4: unknown option; did you mean starling.docker.ipv4_address?'],
  [{ constructor: 'x' }, 'constructor: unknown option'],
  [{ cap_add: ['KILL'] }, 'cap_add: Swarm has a field for cap_add, so it is no label; use --cap-add'],
  [{ workdir: '/' }, 'workdir: unknown option; did you mean work_dir? Swarm has a field'],
  [{ privileged: 'sure' }, 'privileged: expected true or false, not "sure"'],
  [{ privileged: '' }, 'privileged: expected true or false, not ""'],
  [{ shm_size: 'big' }, 'shm_size: expected a size such as 128m, not "big"'],
  [{ shm_size: '1.5' }, 'shm_size: expected a size'],
  [{ pids_limit: '1e3' }, 'pids_limit: expected a number of processes'],
  [{ cpu_cfs_period: 10 }, 'cpu_cfs_period: expected microseconds, from 1000 to 1000000'],
  [{ devices: '/dev/fuse' }, 'devices: expected JSON such as [{"host_path": "/dev/fuse"}], not "/dev/fuse"'],
  [{ devices: { host_path: '/dev/fuse' } }, 'devices: expected a list'],
  [{ devices: [{ container_path: '/dev/a' }] }, 'devices[0].host_path: expected an absolute path'],
  [{ devices: [{ hostpath: '/dev/a' }] }, 'devices[0]: unknown key "hostpath"; did you mean "host_path"?'],
  [{ devices: [{ host_path: '/dev/a', cgroup_permissions: 'rx' }] }, 'devices[0].cgroup_permissions: expected some of'],
  [{ mounts: [{ type: 'tmpfs', source: 'a', target: '/a' }] }, 'mounts[0].source: expected none for a tmpfs mount'],
  [{ mounts: [{ type: 'npipe', target: '/a' }] }, 'mounts[0].type: expected one of volume, bind, tmpfs, not "npipe"'],
  [{ mounts: [{ source: '/etc', target: '/a' }] }, 'mounts[0].source: expected the name of a volume'],
  [
    { mounts: [{ target: '/a', bind_options: { propagation: 'slave' } }] },
    'mounts[0].bind_options: expected only with',
  ],
  [{ volumes: ['./data:/data'] }, 'volumes[0]: expected "SOURCE:/target"'],
  [{ volumes: ['/a:/a:ro,rw'] }, 'volumes[0]: expected "SOURCE:/target"'],
  [{ security_opt: ['seccomp=/etc/profile.json'] }, 'security_opt[0]: expected no-new-privileges'],
  [{ security_opt: ['disable'] }, 'security_opt[0]: expected no-new-privileges'],
  [{ pid_mode: 'Host' }, 'pid_mode: expected host or container:NAME, not "Host"'],
  [{ ipv4_address: '10.0.0.256' }, 'ipv4_address: expected an IPv4 address'],
  [{ load: '../web.tar' }, "load: expected a file's path inside the node's load_dir"],
  [{ load: '/web.tar' }, "load: expected a file's path inside the node's load_dir"],
  [{ port_map: { http: 70_000 } }, 'port_map.http: expected a port from 1 to 65535'],
])('%j is refused', (options, error) => {
  expect(() => check(options)).toThrow(`starling.docker.${error}`);
});

test('a login in a label is refused, and not repeated', () => {
  expect(() => check({ auth: { username: 'u', password: 'hunter2' } })).toThrow(
    /^starling.docker.auth: expected the name of a secret that holds the login; a password does not belong in a label$/,
  );
});

test("a mistyped prefix is caught, and others' labels are left alone", () => {
  const labelled = (label: string) => () => check({}, { container: { Labels: { [label]: 'true' } } });
  expect(labelled('starling.doker.privileged')).toThrow('did you mean starling.docker.privileged?');
  expect(labelled('traefik.docker.network')).not.toThrow();
  expect(labelled('staging.docker.host')).not.toThrow();
  expect(() => checkOptions({ Labels: optionLabels({ privileged: true }) })).toThrow('use --container-label');
});

const hostPort = { Name: 'http', PublishMode: 'host', PublishedPort: 8080, TargetPort: 80 };
const resources = (Resources: object) => ({ template: { Resources } });

test.each([
  [{ pids_limit: 5 }, resources({ Limits: { Pids: 6 } }), 'pids_limit: clashes with Resources.Limits.Pids'],
  [{ cpu_hard_limit: true }, {}, 'cpu_hard_limit: needs an amount of CPU'],
  [{ cpu_hard_limit: true }, resources({ Limits: { NanoCPUs: 2e9 }, Reservations: { NanoCPUs: 1e9 } }), '--limit-cpu'],
  [{ cpu_cfs_period: 5000 }, {}, 'cpu_cfs_period: needs a CPU limit'],
  [
    { volumes: ['a:/data/'] },
    { container: { Mounts: [{ Target: '/data' }] } },
    'volumes: duplicate mount point: /data',
  ],
  [{ shm_size: '1g', mounts: [{ type: 'tmpfs', target: '/dev/shm' }] }, {}, 'shm_size: clashes with the mount'],
  [
    { security_opt: ['apparmor=a'] },
    { container: { Privileges: { AppArmor: { Mode: 'default' } } } },
    'Privileges.AppArmor',
  ],
  [{ network_mode: 'lan' }, { template: { Networks: [{ Target: 'front' }] } }, "clashes with the service's Networks"],
  [{ mac_address: '02:00:00:00:00:01' }, { ports: [{ TargetPort: 80 }] }, 'mac_address: clashes with a port published'],
  [{ ipv4_address: '10.0.0.9' }, {}, 'ipv4_address: needs starling.docker.network_mode to name a network'],
  [{ network_mode: 'none' }, { ports: [hostPort] }, 'network_mode: none clashes with published ports'],
  [{ network_mode: 'container:a' }, { container: { Hostname: 'b' } }, 'takes its Hostname'],
  [{ uts_mode: 'host' }, { container: { Hostname: 'b' } }, 'uts_mode: clashes with Hostname'],
  [{ port_map: { htp: 81 } }, { ports: [hostPort] }, 'has the name or number "htp"; did you mean "http"?'],
  [{ load: 'a.tar', force_pull: true }, {}, 'load: clashes with force_pull'],
])('%j clashes with %j', (options, rest, error) => {
  expect(() => check(options, rest)).toThrow(error);
});

test.each([
  [{ pids_limit: 5 }, resources({ Limits: { Pids: 5 } })],
  [{ network_mode: 'host', port_map: { http: 8080 } }, { ports: [hostPort] }],
  [{ advertise_ipv6_address: false }, { template: { Networks: [{ Target: 'front' }] } }],
])('%j agrees with %j', (options, rest) => {
  expect(() => check(options, rest)).not.toThrow();
});

test.each([
  ['/dev/ttyUSB*', '/dev/ttyUSB0', true],
  ['/dev/tty?', '/dev/tty10', false],
  ['/dev/*', '/dev/dri/card0', false],
  ['/dev/**', '/dev//dri/card0', true],
  ['/dev/dri/**', '/dev/dri/../sda', false],
  ['/dev/a.b', '/dev/axb', false],
])('the pattern %s against %s: %s', (pattern, path, matches) => {
  expect(matchesPath(pattern, path)).toBe(matches);
});
