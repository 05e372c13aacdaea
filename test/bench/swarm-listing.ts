// The peer for listing tasks. One engine cannot run 30,000, so Swarm's are unplaceable, which makes them smaller too.
import { expect, test } from 'vitest';
import { printTable } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { eventually, IMAGE, Lab } from '../support/lab/index.ts';
import { clientOf } from '../support/socket-client.ts';
import { timeListing } from './scale/operator.ts';

const { tasks } = countFlags({ tasks: 30_000 });

test("Swarm's listing", { timeout: 10 * 60_000 }, async ({ onTestFinished }) => {
  const lab = await Lab.create();
  onTestFinished(() => lab.close(), 120_000);
  const { docker, host, socket } = await lab.addEngine('n1');
  await docker.run('swarm', 'init', `--advertise-addr=${host.address}`);
  const flags = ['--detach', '--no-resolve-image', `--replicas=${tasks}`, '--constraint=node.labels.absent==true'];
  await docker.run('service', 'create', ...flags, IMAGE);
  const areAllRefused = async () => {
    const listed = await clientOf(socket).get('/tasks');
    expect(listed.filter(({ Status }) => Status.Err).length).toBe(tasks);
  };
  await eventually('Swarm has nothing left to do', areAllRefused, 300_000);
  printTable([
    ['Swarm', `${tasks} tasks`],
    ['Listing the tasks (s)', (await timeListing(socket)).seconds],
  ]);
});
