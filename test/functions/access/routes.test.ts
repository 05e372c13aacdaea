import { expect, test } from 'vitest';
import { newNodeSecret } from '../../../core/protocol/credentials.ts';
import { allRoutes } from '../../../functions/app/routes.ts';
import { simulate } from '../../support/sim/cluster.ts';

const PEOPLE = ['socket', 'admin'];
const ADMINS = [...PEOPLE, 'manager'];
const READERS = [...ADMINS, 'reader'];
/** With the tokens that are limited to stacks. `scope.test.ts` checks what those get from each such route. */
const DEPLOYERS = [...ADMINS, 'deployer'];
const ALL_READERS = [...READERS, 'deployer', 'stack viewer'];
const NODES = ['manager', 'worker'];
const ANYONE = [...ALL_READERS, 'worker', 'joiner', 'removed node', 'unknown node', 'unknown token', 'no token'];

const ID = ':id{[0-9a-z]{25}}';
const LOCK = '/starling/stacks/:stack/locks/:lock';

/** Each action, who may take it, and its routes. */
const SPECIFICATION = [
  ['ping', ANYONE, 'GET /_ping'],
  ['cluster.read', ALL_READERS, 'GET /version', 'GET /info', 'GET /swarm'],
  ['cluster.read', READERS, 'GET /swarm/unlockkey'],
  ['cluster.update', ADMINS, 'POST /swarm/update', 'POST /swarm/:command{init|join|leave|unlock}'],
  ['cluster.update', ADMINS, 'POST /starling/network-keys/rotate'],
  ['cluster-key.rotate', PEOPLE, 'POST /starling/cluster-key/rotate', 'POST /starling/cluster-key/continue'],
  ['node.read', ALL_READERS, 'GET /nodes', 'GET /nodes/:id'],
  ['node.update', ADMINS, 'POST /nodes/:id/update'],
  ['node.read', READERS, 'GET /starling/nodes/:id/drain'],
  ['node.update', ADMINS, 'POST /starling/nodes/:id/drain'],
  ['node.update', ADMINS, 'POST /starling/nodes/:id/excuse'],
  ['service.read', READERS, 'GET /starling/rebalance'],
  ['service.update', ADMINS, 'POST /starling/rebalance'],
  ['import.read', ADMINS, 'POST /starling/imports/check'],
  ['import.create', ADMINS, 'POST /starling/imports/create'],
  ['service.read', READERS, 'GET /starling/pins'],
  ['pin.update', ADMINS, 'POST /starling/pins/:id', 'DELETE /starling/pins/:id', 'DELETE /starling/pins/:id/hold'],
  ['node.remove', ADMINS, 'DELETE /nodes/:id'],
  ...['service', 'secret', 'config'].flatMap((kind) => [
    [`${kind}.read`, ALL_READERS, `GET /${kind}s`, `GET /${kind}s/:id`],
    [`${kind}.create`, DEPLOYERS, `POST /${kind}s/create`],
    [`${kind}.update`, DEPLOYERS, `POST /${kind}s/:id/update`],
    [`${kind}.remove`, DEPLOYERS, `DELETE /${kind}s/:id`],
  ]),
  ['network.read', ALL_READERS, 'GET /networks', 'GET /networks/:id'],
  ['network.read', ALL_READERS, 'GET /starling/networks/:id/check', 'POST /starling/networks/:id/check'],
  ['network.create', DEPLOYERS, 'POST /networks/create'],
  ['network.update', ADMINS, 'POST /networks/:id/:action{connect|disconnect}'],
  ['network.remove', DEPLOYERS, 'DELETE /networks/:id', 'POST /networks/prune'],
  ['volume.read', ALL_READERS, 'GET /volumes', 'GET /volumes/:id'],
  ['volume.create', DEPLOYERS, 'POST /volumes/create'],
  ['volume.update', DEPLOYERS, 'PUT /volumes/:id'],
  ['volume.remove', DEPLOYERS, 'DELETE /volumes/:id', 'POST /volumes/prune'],
  ['task.read', ALL_READERS, 'GET /tasks', 'GET /tasks/:id', 'GET /containers/json'],
  ['cluster.read', ALL_READERS, 'GET /starling/diagnosis', 'GET /starling/summaries/overview'],
  ['node.read', ALL_READERS, 'GET /starling/summaries/nodes', 'GET /starling/summaries/nodes/:id'],
  ['task.read', ALL_READERS, 'GET /starling/summaries/map', 'GET /starling/summaries/nodes/:id/tasks'],
  ...['service', 'task', 'node'].map((kind) => [`${kind}.read`, ALL_READERS, `GET /starling/diagnosis/${kind}s/:id`]),
  ['service.read', ALL_READERS, 'GET /starling/stacks/:stack/progress'],
  ['service.read', ALL_READERS, 'GET /starling/services/:id/runs/:run'],
  ['stack.read', ALL_READERS, 'GET /starling/summaries/stacks'],
  ['service.read', ALL_READERS, 'GET /starling/summaries/services', 'GET /starling/summaries/services/:id'],
  ['task.read', ALL_READERS, 'GET /starling/summaries/services/:id/tasks', 'GET /starling/summaries/tasks/:id'],
  ['metrics.read', ALL_READERS, ...['services', 'tasks'].map((kind) => `GET /starling/summaries/${kind}/:id/usage`)],
  ['service.run', DEPLOYERS, 'POST /starling/services/:id/runs'],
  ['stack.read', ALL_READERS, 'GET /starling/stacks/:stack/releases', 'GET /starling/stacks/:stack/releases/:number'],
  ['stack.deploy', DEPLOYERS, `PUT ${LOCK}`, `POST ${LOCK}/renew`, `DELETE ${LOCK}`],
  ['stack.deploy', DEPLOYERS, ...['', '/finish', '/secrets', '/configs'].map((call) => `POST ${LOCK}/release${call}`)],
  ['stack.deploy', DEPLOYERS, `DELETE ${LOCK}/release/secrets/:name`, `DELETE ${LOCK}/release/configs/:name`],
  ['stack.plan', DEPLOYERS, 'POST /starling/stacks/:stack/plan'],
  ['task.exec', DEPLOYERS, 'POST /starling/exec'],
  ['task.signal', DEPLOYERS, 'POST /starling/signal'],
  ['task.read', ALL_READERS, ...['json', 'top', 'stats'].map((call) => `GET /containers/:id/${call}`)],
  ['task.exec', DEPLOYERS, 'POST /starling/exec/target', 'POST /containers/:id/exec'],
  ['task.exec', DEPLOYERS, 'POST /exec/:id/start', 'POST /exec/:id/resize', 'GET /exec/:id/json'],
  ['task.copy', DEPLOYERS, 'GET /containers/:id/archive', 'PUT /containers/:id/archive'],
  ['task.signal', DEPLOYERS, 'POST /containers/:id/kill', 'POST /containers/:id/restart'],
  ['tunnel.use', ALL_READERS, `POST /starling/tunnels/${ID}`],
  ['logs.read', ALL_READERS, 'GET /containers/:id/logs'],
  ['logs.read', ALL_READERS, 'GET /services/:id/logs', 'GET /tasks/:id/logs'],
  ['logs.read', READERS, 'GET /nodes/:id/logs'],
  ['logs.read', ALL_READERS, 'POST /starling/services/:id/log-poll', 'POST /starling/tasks/:id/log-poll'],
  ...['network', 'volume', 'secret', 'config'].map((kind) => [
    `${kind}.read`,
    ALL_READERS,
    `GET /starling/summaries/${kind}s`,
    `GET /starling/summaries/${kind}s/:id`,
  ]),
  ['events.read', ALL_READERS, 'GET /starling/summaries/events'],
  ['events.read', ALL_READERS, 'GET /events', 'GET /starling/events'],
  ['metrics.read', ALL_READERS, 'GET /metrics'],
  ['task.forward', DEPLOYERS, 'POST /starling/port-forward'],
  ['image.push', ADMINS, 'POST /starling/push'],
  ['registry.call', DEPLOYERS, 'POST /auth', 'GET /distribution/:path{.+}', 'GET /starling/services/:id/distribution'],
  ['probe.read', READERS, 'GET /starling/probes/empty', 'GET /starling/probes/quota'],
  ['probe.create', ADMINS, 'POST /starling/probes'],
  ['probe.remove', ADMINS, `DELETE /starling/probes/${ID}`],
  ['self.read', ALL_READERS, 'GET /starling/whoami'],
  ['page.read', ANYONE, 'GET /', 'GET /ui', 'GET /ui/assets/:name', 'GET /ui/notices.txt', 'GET /ui/*'],
  ['session.invite', [...PEOPLE, 'reader', 'deployer', 'stack viewer'], 'POST /starling/sign-in-links'],
  ['session.open', [], 'POST /starling/session'],
  ['session.close', [], 'DELETE /starling/session'],
  ['token.read', PEOPLE, 'GET /starling/tokens'],
  ['token.create', PEOPLE, 'POST /starling/tokens'],
  ['token.remove', PEOPLE, 'DELETE /starling/tokens/:id'],
  ['audit.read', PEOPLE, 'GET /starling/audit'],
  ['webhook.read', PEOPLE, 'GET /starling/webhooks'],
  ['webhook.create', PEOPLE, 'POST /starling/webhooks'],
  ['webhook.remove', PEOPLE, 'DELETE /starling/webhooks/:id'],
  ['webhook.test', PEOPLE, 'POST /starling/webhooks/:id/test'],
  ['backup.create', PEOPLE, ...['page', 'value', 'end'].map((step) => `POST /starling/backup/${step}`)],
  ['backup.restore', PEOPLE, ...['begin', 'part', 'end'].map((step) => `POST /starling/restore/${step}`)],
  ['unknown.read', ALL_READERS, 'GET /*'],
  ['unknown.update', ADMINS, 'ALL /*'],

  ['agent.join', ['joiner'], 'POST /agent/v1/join'],
  ['agent.report', NODES, 'POST /agent/v1/socket-calls'],
  ['agent.heartbeat', NODES, 'POST /agent/v1/heartbeat'],
  ['agent.fetch', NODES, 'POST /agent/v1/queue', 'GET /agent/v1/assignments', 'ALL /agent/v1/*'],
  ['agent.fetch', NODES, 'GET /agent/v1/tasks/:task/files/:id', 'GET /agent/v1/tasks/:task/login'],
  ['agent.fetch', NODES, 'GET /agent/v1/networks', 'GET /agent/v1/networks/:id'],
  ['agent.fetch', NODES, `POST /agent/v1/requests/${ID}/accept`, 'POST /agent/v1/volumes/:id/calls/:call'],
  ['agent.report', NODES, 'PUT /agent/v1/description', 'PUT /agent/v1/engine-trouble', 'POST /agent/v1/statuses'],
  ['agent.report', NODES, 'PUT /agent/v1/networks/:id/lease', 'DELETE /agent/v1/networks/:id/lease'],
  ['agent.report', NODES, `POST /agent/v1/requests/${ID}/chunks`, `POST /agent/v1/tunnels/${ID}`],
  ['agent.report', NODES, 'POST /agent/v1/volumes/:id/report', 'PUT /agent/v1/volumes/:id/calls/:call'],
].flatMap(([action, admitted, ...routes]) => routes.map((route) => ({ route, action, admitted })));

async function principals() {
  const cluster = await simulate({ nodes: 2 });
  const manager = await cluster.addNode({}, 'Manager');
  await cluster.docker.ok('DELETE', '/nodes/n2?force=1');
  const token = async (Role, Stacks = []) =>
    (await cluster.docker.ok('POST', '/starling/tokens', { Name: Role, Role, Stacks })).Token;
  return {
    socket: cluster.docker,
    admin: cluster.clientWith(await token('admin')),
    manager: cluster.clientWith(manager.secret),
    reader: cluster.clientWith(await token('read-only')),
    deployer: cluster.clientWith(await token('deployer', ['x_x'])),
    'stack viewer': cluster.clientWith(await token('viewer', ['x_x'])),
    worker: cluster.clientWith(cluster.node('n1').secret),
    joiner: cluster.clientWith((await cluster.docker.get('/swarm')).JoinTokens.Manager),
    'removed node': cluster.clientWith(cluster.node('n2').secret),
    'unknown node': cluster.clientWith(newNodeSecret(cluster.random)),
    'unknown token': cluster.clientWith('x'),
    'no token': cluster.clientWith(undefined),
  };
}

/** A call that names no real object and has no usable body. `until` ends a stream of events at once. */
function callTo(route) {
  const [method, path] = route.split(' ');
  const filled = path
    .replace(ID, 'a'.repeat(25))
    .replace(/:\w+\{(\w+)\|.*\}/, '$1')
    .replace(/:\w+(\{.*\})?|\*/g, 'x_x');
  return [method === 'ALL' ? 'PATCH' : method, `${filled}?until=1`, method === 'GET' ? undefined : 'not JSON'];
}

test('the specification has every route, under the action that it declares', async () => {
  const { context } = await simulate({ nodes: 0 });
  const declared = allRoutes(context).map(({ method, path, action }) => `${method} ${path}: ${action}`);
  expect(declared.sort()).toEqual(SPECIFICATION.map(({ route, action }) => `${route}: ${action}`).sort());
});

test('every route lets in the principals that the specification names, and no others', async () => {
  const clients = await principals();
  for (const { route, admitted } of SPECIFICATION) {
    const letIn = [];
    for (const [name, client] of Object.entries(clients)) {
      const { status } = await client.call(...callTo(route));
      expect(status, `${name}: ${route}`).not.toBe(500);
      if (status !== 401 && status !== 403) letIn.push(name);
    }
    expect({ route, letIn }).toEqual({ route, letIn: admitted });
  }
});

test('a refusal says what is wrong with the credential', async () => {
  const clients = await principals();
  for (const [name, route, status, words, code] of [
    ['no token', 'GET /info', 401, 'a token is needed'],
    ['unknown token', 'GET /info', 401, "not one of the cluster's operator tokens"],
    ['joiner', 'GET /info', 401, "not one of the cluster's operator tokens"],
    ['unknown node', 'GET /info', 401, 'not the identity of a node'],
    ['removed node', 'GET /info', 401, 'was removed from the cluster', 'node-removed'],
    ['worker', 'GET /info', 403, 'is not a manager', 'not-a-manager'],
    ['reader', 'POST /services/create', 403, 'this token is read-only'],
    ['reader', 'GET /starling/tokens', 403, 'this token is read-only'],
    ['deployer', 'POST /nodes/:id/update', 403, 'lacks the right node.update'],
    ['deployer', 'GET /nodes/:id/logs', 403, 'lacks the right logs.read on the whole cluster'],
    ['manager', 'GET /starling/tokens', 403, 'a node cannot manage tokens, webhooks or backups'],
    ['socket', 'POST /agent/v1/heartbeat', 401, 'not the identity of a node'],
    ['admin', 'POST /agent/v1/heartbeat', 401, 'not the identity of a node'],
    ['removed node', 'POST /agent/v1/heartbeat', 401, 'was removed from the cluster', 'node-removed'],
    ['removed node', 'POST /agent/v1/join', 401, 'the join token is not valid'],
    ['admin', 'POST /agent/v1/join', 401, 'the join token is not valid'],
  ]) {
    const reply = await clients[name].call(...callTo(route));
    expect({ name, route, status: reply.status, ...reply.body }).toEqual({
      ...{ name, route, status, code },
      message: expect.stringContaining(words),
    });
  }
});
