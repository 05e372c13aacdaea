import { ok } from 'node:assert';
import { AGENT_API } from '../../../core/protocol/agent.ts';
import type { SimCluster } from '../sim/cluster.ts';
import type { Checkers } from './checkers.ts';
import type { Weather } from './weather.ts';

/** An agent asks only for what it should. So here any node asks for any secret, in the name of any task. */
export async function checkSecretRequest(cluster: SimCluster, checkers: Checkers, weather: Weather): Promise<void> {
  const [tasks, secrets] = [checkers.all('tasks'), checkers.all('secrets')];
  if (tasks.length === 0 || secrets.length === 0) return;
  const [node, task, secret] = [weather.pick(cluster.nodes), weather.pick(tasks), weather.pick(secrets)];
  const { template } = checkers.all('revisions').find(({ revision }) => revision === task.revision);

  const headers = { Authorization: `Bearer ${node.secret}` };
  const reply = await cluster.until(cluster.fetch(`${AGENT_API}/tasks/${task.id}/files/${secret.id}`, { headers }));
  // A pending task may have been placed meanwhile.
  const { nodeId } = checkers.all('tasks').find(({ id }) => id === task.id) ?? task;
  const isEntitled =
    nodeId === node.id && template.ContainerSpec.Secrets?.some(({ SecretID }) => SecretID === secret.id);
  ok(isEntitled || !reply.ok, `${node.hostname} was given a secret that no task of its own names`);
}
