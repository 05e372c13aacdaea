import { hash } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { dockerLogins } from '../../../cli/deploy/logins.ts';
import { familiarName } from '../../../core/engine/image-pin.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { deploying, shop } from '../../support/sim/deployer.ts';

const DIGEST = `sha256:${'0'.repeat(64)}`;

test.each([
  ['nginx', 'nginx:latest'],
  ['docker.io/library/nginx:1', 'nginx:1'],
  ['index.docker.io/team/app', 'team/app:latest'],
  ['library/a/b', 'library/a/b:latest'],
  ['localhost:5000/library/app', 'localhost:5000/library/app:latest'],
  [`docker.io/nginx@${DIGEST}`, `nginx@${DIGEST}`],
  [`nginx:1@${DIGEST}`, `nginx:1@${DIGEST}`],
])('%s is spelt %s', (image, expected) => expect(familiarName(image)).toBe(expected));

const indexOf = (version: number) =>
  JSON.stringify({
    schemaVersion: 2,
    mediaType: 'application/vnd.oci.image.index.v1+json',
    annotations: { version: `${version}` },
    manifests: ['amd64', 'arm', 'arm', 'unknown'].map((architecture) => ({
      digest: DIGEST,
      platform: { architecture, os: 'linux' },
    })),
  });

test('a tag that moves is followed only by --resolve-image always', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { deploy } = await deploying(cluster);
  const template = async () => (await cluster.docker.get('/services/shop_web')).Spec.TaskTemplate;
  const pinned = (version) => `r.test/web:latest@sha256:${hash('sha256', indexOf(version))}`;
  const source = shop({ web: { image: 'r.test/web' } });

  cluster.internet.serve('r.test', () => ({ body: indexOf(1) }));
  await deploy(source, { resolveImage: 'changed' });
  expect((await template()).ContainerSpec.Image).toBe(pinned(1));
  expect((await template()).Placement.Platforms).toEqual([{ Architecture: 'amd64', OS: 'linux' }, { OS: 'linux' }]);
  expect((await deploy(source, { resolveImage: 'always' })).Release).toBeUndefined();

  cluster.internet.serve('r.test', () => ({ body: indexOf(2) }));
  for (const resolveImage of ['changed', 'never']) {
    expect(await deploy(source, { resolveImage })).toMatchObject({ Outcome: 'succeeded', Release: undefined });
  }
  await deploy(source, { resolveImage: 'always' });
  expect((await template()).ContainerSpec.Image).toBe(pinned(2));
});

test('an image that cannot be looked up keeps its tag, and a login that comes later reaches the service', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { deploy, deployer } = await deploying(cluster);
  const [run, source] = [deployer(), shop({ web: { image: 'r.test/web:1' } })];
  await cluster.until(run.deploy(source, { resolveImage: 'always' }));
  expect(run.said[0]).toContain('r.test/web:1 is not pinned');

  const logins = async () => Buffer.from('{"username":"u","password":"p"}').toString('base64url');
  expect((await deploy({ ...source, logins })).Release).toBe(2);
  expect((await deploy({ ...source, logins })).Release).toBeUndefined();
  await deploy({ ...shop({ web: { image: 'r.test/web:2' } }) });
  expect(cluster.running()[0].login).toMatchObject({ username: 'u' });
});

test("logins come from docker's config, or from the helper that it names", async () => {
  const dir = await mkdtemp(join(tmpdir(), 'starling-logins-'));
  vi.stubEnv('PATH', `${dir}:/usr/bin:/bin`);
  onTestFinished(() => rm(dir, { recursive: true }).finally(vi.unstubAllEnvs));
  const login = async (image) => {
    const header = await dockerLogins(dir)(image);
    return header && JSON.parse(Buffer.from(header, 'base64url').toString());
  };
  expect(await login('a.test/web')).toBeUndefined();

  const config = { auths: { 'a.test': { auth: btoa('u:p') } }, credHelpers: { 'b.test': 'own', 'c.test': 'absent' } };
  await writeFile(join(dir, 'config.json'), JSON.stringify(config));
  await writeFile(join(dir, 'docker-credential-own'), `#!/bin/sh\necho '{"Username":"h","Secret":"s"}'`, {
    mode: 0o755,
  });
  expect(await login('a.test/web')).toEqual({ username: 'u', password: 'p', serveraddress: 'a.test' });
  expect(await login('b.test/web')).toEqual({ username: 'h', password: 's', serveraddress: 'b.test' });
  await expect(login('c.test/web')).rejects.toThrow('docker-credential-absent: it is not on the PATH');
});
