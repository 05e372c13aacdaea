import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { loadConfig } from '../../../agent/config/load.ts';

let folder: string;
beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'config-'));
});
afterAll(() => rm(folder, { recursive: true }));

async function load(content: string | Buffer) {
  await writeFile(join(folder, 'node.yaml'), content);
  return loadConfig(join(folder, 'node.yaml'));
}

const NESTED = `# Büro
endpoint: tcp://127.0.0.1:2376
tls: { cert: cert.pem, key: /keys/clé.pem, ca: ../ca.pem }
auth:
  config: /etc/docker-auth.json
  helper: ecr-login
gc:
  image: no
  image_delay: 1m30s
  container: false
volumes:
  enabled: false
  selinuxlabel: z
allow_privileged: true
allow_caps: [chown, CAP_NET_ADMIN, cap_kill]
nvidia_runtime: gpu
`;

const FLAT = {
  'docker.endpoint': 'tcp://127.0.0.1:2376',
  'docker.tls.cert': 'cert.pem',
  'docker.tls.key': '/keys/clé.pem',
  'docker.tls.ca': '../ca.pem',
  'docker.auth.config': '/etc/docker-auth.json',
  'docker.auth.helper': 'docker-credential-ecr-login',
  'docker.cleanup.image': 'false',
  'docker.cleanup.image.delay': '90s',
  'docker.cleanup.container': '0',
  'docker.volumes.enabled': 'F',
  'docker.volumes.selinuxlabel': 'z',
  'docker.privileged.enabled': 'True',
  'docker.caps.whitelist': 'CHOWN, net_admin,KILL',
  'docker.nvidia_runtime': 'gpu',
};

test.each([
  ['YAML', NESTED],
  ['flat keys in JSON', JSON.stringify(FLAT)],
  ['JSON indented with tabs', JSON.stringify(FLAT, null, '\t')],
  ['a BOM and CRLF', `\ufeff${NESTED.replaceAll('\n', '\r\n')}`],
  ['JSON with a comment', `// This node\n${JSON.stringify(FLAT)}`],
  ['no-break spaces', NESTED.replaceAll(' ', '\u00a0')],
  ['CR alone', NESTED.replaceAll('\n', '\r')],
  ['UTF-16', Buffer.from(`\ufeff${NESTED}`, 'utf16le')],
  ['UTF-16 with no mark', Buffer.from(NESTED, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${NESTED}`, 'utf16le').swap16()],
])('reads %s', async (_, content) => {
  expect(await load(content)).toEqual({
    endpoint: 'tcp://127.0.0.1:2376',
    tls: { cert: join(folder, 'cert.pem'), key: '/keys/clé.pem', ca: join(folder, '../ca.pem') },
    auth: { config: '/etc/docker-auth.json', helper: 'docker-credential-ecr-login' },
    gc: { image: false, image_delay: 90_000, container: false },
    volumes: { enabled: false, selinuxlabel: 'z' },
    allow_privileged: true,
    allow_exec: true,
    allow_caps: ['CHOWN', 'NET_ADMIN', 'KILL'],
    allow_devices: ['**'],
    nvidia_runtime: 'gpu',
    csi_plugins: {},
    experimental: false,
  });
});

test.each(['', '# nothing yet\n', '{}', 'gc:\nvolumes:\n  selinuxlabel: ""\n'])(
  '%j gives the defaults',
  async (text) => {
    const config = await load(text);
    expect(config).toEqual(await loadConfig(undefined));
    expect(config).toMatchObject({
      endpoint: 'unix:///var/run/docker.sock',
      gc: { image: true, image_delay: 180_000, container: true },
      volumes: { enabled: true },
      allow_privileged: false,
      nvidia_runtime: 'nvidia',
    });
    expect(config.allow_caps.join()).toBe(
      'AUDIT_WRITE,CHOWN,DAC_OVERRIDE,FOWNER,FSETID,KILL,MKNOD,NET_BIND_SERVICE,NET_RAW,SETFCAP,SETGID,SETPCAP,SETUID,SYS_CHROOT',
    );
  },
);

test.each([
  ['allow_caps: all', { allow_caps: ['ALL'] }],
  ['allow_caps: []', { allow_caps: [] }],
  ['allow_devices: ["*"]', { allow_devices: ['**'] }],
  ['gc.image_delay: 0', { gc: { image_delay: 0 } }],
  ['gc.image_delay: 1.5h', { gc: { image_delay: 5_400_000 } }],
  ['gc: { image: false }\ndocker.cleanup.image.delay: 250ms', { gc: { image: false, image_delay: 250 } }],
  [
    'csi_plugins:\n  ebs.csi.aws.com: unix:///run/ebs.sock',
    { csi_plugins: { 'ebs.csi.aws.com': 'unix:///run/ebs.sock' } },
  ],
])('%j is understood', async (text, expected) => {
  expect(await load(text)).toMatchObject(expected);
});

test('DEFAULT stands for the default capabilities', async () => {
  const { allow_caps } = await loadConfig(undefined);
  expect((await load('allow_caps: [DEFAULT, NET_ADMIN]')).allow_caps).toEqual([...allow_caps, 'NET_ADMIN']);
});

test.each([
  ['allow_priviliged: true', 'allow_priviliged: unknown key; did you mean "allow_privileged"?'],
  ['gc:\n  delay: 3m', 'gc.delay: unknown key; did you mean "gc.image_delay"?'],
  [
    'docker.privileged.enable: true',
    'docker.privileged.enable: unknown key; did you mean "docker.privileged.enabled"?',
  ],
  ['gc:\n  image_delay: 90', 'gc.image_delay: expected a duration such as 90s or 1h30m, not 90'],
  ['gc:\n  image_delay: -5s', 'gc.image_delay: expected a duration'],
  ['gc:\n  image_delay: 1000h', 'gc.image_delay: expected 24 days at most'],
  ['docker.volumes.enabled: maybe', 'docker.volumes.enabled: expected true or false, not "maybe"'],
  ['volumes: false', 'volumes: expected a map with the keys enabled, selinuxlabel, not false'],
  ['gc: 5\ngc.image: true', 'gc: expected a map with the keys image, image_delay, container, not 5'],
  ['volumes:\n  selinuxlabel: ro', 'volumes.selinuxlabel: expected one of z, Z, not "ro"'],
  [
    'allow_caps: [KILL, NET_ADMN]',
    'allow_caps[1]: expected a Linux capability or ALL, not "NET_ADMN"; did you mean "NET_ADMIN"?',
  ],
  ['volumes:\n  enabled:', 'volumes.enabled: expected true or false, not null'],
  ['allow_devices:', 'allow_devices: expected a list, not null'],
  ['allow_devices: [fuse]', 'allow_devices[0]: expected a pattern such as /dev/ttyUSB*, not "fuse"'],
  ['endpoint: /run/docker.sock', 'endpoint: expected a socket, such as unix://'],
  ['tls: { cert: a.pem }', 'tls: expected both cert and key, or neither'],
  ['csi_plugins: { ebs: /run/ebs.sock }', 'csi_plugins.ebs: expected a socket such as unix://'],
  [
    'allow_privileged: no\ndocker.privileged.enabled: yes',
    'docker.privileged.enabled: already set as allow_privileged',
  ],
  ['allow_privileged: no\nallow_privileged: yes', 'expected YAML or JSON: Map keys must be unique at line 2'],
  ['{"allow_privileged": true', 'expected YAML or JSON: '],
  ['allow_privileged = true', 'expected settings such as "allow_privileged: true"'],
  [Buffer.from('load_dir: /srv/clé', 'latin1'), 'load_dir: expected text in UTF-8 or UTF-16'],
])('%j is refused', async (text, error) => {
  await expect(load(text)).rejects.toThrow(`${join(folder, 'node.yaml')}: ${error}`);
});

test('a file that is missing is named', async () => {
  await expect(loadConfig(join(folder, 'none.yaml'))).rejects.toThrow(/none\.yaml: cannot read .*Check --config/);
});
