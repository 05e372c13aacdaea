import { expect, test } from 'vitest';
import { architectureOf, obstaclesOn, parseFacts } from '../../../cli/hosts/inspect.ts';
import { readSettings } from '../../../cli/hosts/settings.ts';
import { checkDestination } from '../../../cli/hosts/ssh.ts';

const GOOD = { system: 'Linux', machine: 'aarch64', glibc: '2.36', systemd: 'yes', docker: 'inactive' };

function facts(changes = {}) {
  const lines = Object.entries({ ...GOOD, ...changes }).map(([name, value]) => `${name}=${value}`);
  return parseFacts(['Welcome to this host!', ...lines].join('\n'));
}

test('a fit host has no obstacle, nor has one in a swarm if that is allowed', () => {
  expect([obstaclesOn(facts()), architectureOf(facts())]).toEqual([[], 'arm64']);
  expect(obstaclesOn(facts({ docker: 'active' }), { allowSwarm: true })).toEqual([]);
});

test.each([
  [{ system: 'Darwin', glibc: '' }, /needs Linux/],
  [{ glibc: '' }, /no glibc/],
  [{ glibc: '2.9' }, /glibc 2\.9, and the agent needs 2\.28/],
  [{ systemd: '' }, /--foreground/],
  [{ docker: 'missing' }, /not installed\. Install it/],
  [{ docker: '' }, /does not answer/],
  [{ docker: 'locked' }, /in a swarm.*--from-swarm/],
])('%o is an obstacle', (changes, words) => {
  expect(obstaclesOn(facts(changes))).toEqual([expect.stringMatching(words)]);
});

test('another processor is refused by name', () => {
  expect(() => architectureOf(facts({ machine: 'armv7l' }))).toThrow('armv7l');
});

test.each(['-oPort=1', '', 'a b', 'a\nb'])('%j is no destination', (text) => {
  expect(() => checkDestination(text)).toThrow('is not a host');
});

test('a setting cannot become two, and an empty one is passed on to be unset', async () => {
  await expect(readSettings({ httpsProxy: 'http://proxy\n--uninstall' })).rejects.toThrow('line break');
  expect((await readSettings({ config: '' })).options).toEqual(['--config=']);
});
