import { expect, test } from 'vitest';
import { issueCertificate } from '../../infra/local/certificates.ts';
import { built, describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { BACKENDS, LiveCluster } from '../support/live-cluster.ts';
import { isSigned } from '../support/sim/receiver.ts';

/** Prints a line for each request, and knows only one path. */
const RECEIVER = `
const { ADDRESS, CERT: cert, KEY: key } = process.env;
require('https').createServer({ cert, key }, async (request, response) => {
  const body = await require('stream/consumers').text(request);
  console.log(JSON.stringify({ headers: request.headers, body }));
  response.writeHead(request.url === '/T0PSECRET' ? 200 : 404).end();
}).listen(8443, ADDRESS, () => console.log('listening'));`;

describeInLab('alerts', () => {
  // Most of the time is an alert's grace, which the two can share.
  test.concurrent.for(BACKENDS)('a failed job reaches an HTTPS webhook, on %s', async (backend, { onTestFinished }) => {
    const cluster = await LiveCluster.start(backend, { size: 1 });
    onTestFinished(() => cluster.close());
    const { lab, starling, docker, controlPlane, server } = cluster;
    const { cert, key } = await issueCertificate(lab.authority, [lab.hub.address]);
    const env = { ADDRESS: lab.hub.address, CERT: cert, KEY: key };
    const receiver = lab.hub.spawn([process.execPath, '--input-type=commonjs', '-e', RECEIVER], { env });
    await receiver.waitFor(/listening/);
    const host = `${lab.hub.address}:8443`;

    const secret = await lab.hub.run([...(await built('starling')), 'alert', 'add', 'ops', '-'], {
      env: { ...controlPlane.trust, STARLING_SERVER: server, STARLING_TOKEN: controlPlane.adminToken },
      input: `https://${host}/T0PSECRET\n`,
    });
    const job = ['--detach', '--no-resolve-image', '--mode=replicated-job', '--restart-condition=none'];
    await docker.run('service', 'create', '--name=report', ...job, IMAGE, 'sh', '-c', 'exit 3');
    await starling.run('alert', 'add', 'mistyped', `https://${host}/other`);
    await expect(starling.run('alert', 'test', 'mistyped')).rejects.toThrow('not delivered: 404 Not Found');
    await starling.run('alert', 'rm', 'mistyped');
    expect(await starling.run('alert', 'test', 'ops')).toBe('delivered: 200 OK');

    await receiver.waitFor(/FIRING.*\n/, 90_000);
    const { headers, body } = JSON.parse(/^.*FIRING.*$/m.exec(receiver.output)[0]);
    expect(JSON.parse(body).alerts).toMatchObject([{ name: 'report', cause: 'The task exited with code 3.' }]);
    expect(isSigned(secret, headers, body)).toBe(true);
    await eventually('the delivery is listed', async () => {
      const [, row] = (await starling.run('alert', 'ls')).split('\n');
      expect(row.split(/ {3,}/)).toEqual(['ops', host, '0', '0', expect.any(String), 'delivered: 200 OK']);
    });
  });
});
