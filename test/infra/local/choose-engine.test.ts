import { expect, test } from 'vitest';
import { remedyFor, type Situation } from '../../../infra/local/choose-engine.ts';

const freshDebian: Situation = {
  host: 'unix:///engine.sock',
  answer: 'nothing',
  platform: 'linux',
  root: true,
  installed: false,
  hasApt: true,
  mayInstall: true,
};

const advice = (text: string) => ({ advice: expect.stringContaining(text) });

test.each<[Partial<Situation>, unknown]>([
  [{}, 'install'],
  [{ installed: true }, 'run'],
  [{ installed: true, hasApt: false, mayInstall: false }, 'run'],
  [{ installed: true, answer: 'silence' }, advice('stuck')],
  [{ mayInstall: false }, advice('--install-docker')],
  [{ hasApt: false }, advice('docs.docker.com/engine/install')],
  [{ root: false }, advice('sudo apt-get install docker.io')],
  [{ root: false, installed: true }, advice('sudo systemctl start docker')],
  [{ root: false, installed: true, answer: 'denied' }, advice('usermod -aG docker')],
  [{ platform: 'darwin' }, advice('Docker Desktop')],
])('with no engine, on a fresh Debian but for %j', (difference, remedy) => {
  expect(remedyFor({ ...freshDebian, ...difference })).toEqual(remedy);
});
