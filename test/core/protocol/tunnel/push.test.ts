import { expect, test } from 'vitest';
import { fingerprintOf, pushedName } from '../../../../core/protocol/tunnel/push.ts';

test.each([
  ['app', 'app:latest'],
  ['docker.io/library/app:1', 'app:1'],
  ['docker.io/team/app:1', 'team/app:1'],
  ['localhost:5000/library/app', 'localhost:5000/library/app:latest'],
  [`app:1@sha256:${'a'.repeat(64)}`, undefined],
  [`sha256:${'a'.repeat(64)}`, undefined],
  ['--output=file', undefined],
])('%s is pushed as %s', (image, name) => {
  expect(pushedName(image)).toBe(name);
});

test("a fingerprint follows an image's layers and settings, and not how an engine shows them", () => {
  const Config = { Env: ['A=1', 'B=2'], Labels: { a: '1', b: '2' } };
  const image = { Id: 'a', Os: 'linux', Architecture: 'amd64', Size: 1, Config, RootFS: { Layers: ['x', 'y'] } };
  const isSame = (fields) => fingerprintOf({ ...image, ...fields }) === fingerprintOf(image);
  const shown = { ...Config, Labels: { b: '2', a: '1' }, User: '', Cmd: null, Volumes: {}, Hostname: 'h' };
  expect(isSame({ Id: 'b', Size: 2, Created: '0001-01-01T00:00:00Z', Config: shown })).toBe(true);
  const changes = [{ Env: ['B=2', 'A=1'] }, { Cmd: ['sh'] }, { User: 'root' }].map((more) => ({
    Config: { ...Config, ...more },
  }));
  expect([...changes, { RootFS: { Layers: ['y', 'x'] } }, { Architecture: 'arm64' }].filter(isSame)).toEqual([]);
});
