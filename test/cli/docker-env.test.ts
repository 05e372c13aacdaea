import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { localVariables, remoteVariables, restoredVariables } from '../../cli/env/docker-env.ts';
import { exportsOf, quote, type Variables } from '../../core/util/shell.ts';

/** What a real shell makes of the output. */
function evaluate(env: Variables, variables: Variables): Variables {
  const script = `eval "$0"; exec "$1" -p 'JSON.stringify(process.env)'`;
  const output = execFileSync('/bin/sh', ['-ec', script, exportsOf(variables), process.execPath], { env });
  const all: Variables = JSON.parse(output.toString());
  return Object.fromEntries(Object.entries(all).filter(([name]) => /^(DOCKER|STARLING)_/.test(name)));
}

const dockerPart = (env: Variables) =>
  Object.fromEntries(Object.entries(env).filter(([name, value]) => name.startsWith('DOCKER_') && value !== undefined));

test('any text stays one word, and runs nothing', () => {
  const unit = fc.constantFrom(...'a \'"\\$`;&|<>()*?~#!=\n{}é');
  const words = fc.sample(fc.string({ unit }), { seed: 1, numRuns: 500 });
  const echoed = execFileSync('/bin/sh', ['-c', `printf '%s\\0' ${words.map(quote).join(' ')}`]).toString();
  expect(echoed.split('\0').slice(0, -1)).toEqual(words);
});

test('switching between clusters leaves nothing stale, and --unset gives the shell back', () => {
  const own = { DOCKER_CONFIG: "/home/it's mine", DOCKER_CONTEXT: 'desktop', DOCKER_CUSTOM_HEADERS: 'a=b' };

  const remote = evaluate(own, remoteVariables(own, 'https://cluster.example', '/clients/a'));
  expect(dockerPart(remote)).toEqual({
    DOCKER_HOST: 'tcp://cluster.example:443',
    DOCKER_TLS_VERIFY: '1',
    DOCKER_CERT_PATH: '/clients/a',
    DOCKER_CONFIG: '/clients/a',
  });

  const local = evaluate(remote, localVariables(remote, '/data/docker.sock'));
  expect(dockerPart(local)).toEqual({ DOCKER_HOST: 'unix:///data/docker.sock', DOCKER_CONFIG: own.DOCKER_CONFIG });

  expect(evaluate(local, restoredVariables(local))).toEqual(own);
  expect(evaluate(own, restoredVariables(own))).toEqual(own);
});

test.each([
  ['https://[fd00::1]:2378', 'tcp://[fd00::1]:2378', '1'],
  ['https://gateway.example/prod', 'tcp://gateway.example:443/prod', '1'],
  ['http://127.0.0.1:8080', 'tcp://127.0.0.1:8080', undefined],
])('%s becomes %s', (server, DOCKER_HOST, DOCKER_TLS_VERIFY) => {
  expect(remoteVariables({}, server, '/clients/a')).toMatchObject({ DOCKER_HOST, DOCKER_TLS_VERIFY });
});
