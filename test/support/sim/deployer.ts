import { hash } from 'node:crypto';
import { Refusal, Unreachable } from '../../../cli/client/cluster.ts';
import { deploy } from '../../../cli/deploy/deploy.ts';
import { goalOfFile, goalOfRollback } from '../../../cli/deploy/goals.ts';
import { explain } from '../../../cli/deploy/report.ts';
import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import type { SimCluster } from './cluster.ts';
import { serviceSpec } from './docker.ts';

const Labels = { [STACK_LABEL]: 'shop' };
const CONDITIONS = { started: 'service_started', healthy: 'service_healthy', done: 'service_completed_successfully' };

export const JOB = { Mode: { ReplicatedJob: {} }, TaskTemplate: { RestartPolicy: { Condition: 'none' } } };

/** The stack `shop`. A service is as for `serviceSpec`, with `after: { db: 'healthy' }`. Each has every secret. */
export function shop(services: Record<string, object>, secrets: Record<string, string> = {}) {
  const secret = new Map(Object.entries(secrets).map(([name, text]) => [`shop_${name}`, Buffer.from(text)]));
  const Secrets = [...secret.keys()].map((SecretName) => ({
    SecretName,
    File: { Name: SecretName, UID: '0', GID: '0' },
  }));
  const Services = Object.entries(services).map(([name, given]) => {
    const { after = {}, ...fields } = structuredClone(given) as { after?: Record<string, string> };
    const Spec = serviceSpec(`shop_${name}`, fields);
    Spec.Labels = { ...Labels, 'com.docker.stack.image': Spec.TaskTemplate.ContainerSpec.Image };
    Object.assign(Spec.TaskTemplate.ContainerSpec, { Secrets, Privileges: {} });
    const DependsOn = Object.entries(after).map(([key, word]) => ({
      Service: `shop_${key}`,
      Condition: CONDITIONS[word],
    }));
    return { Spec, DependsOn };
  });
  const files = [...secret].map(([Name, content]) => ({ Name, Labels, Sha256: hash('sha256', content) }));
  return {
    stack: { Networks: [], Volumes: [], Secrets: files, Configs: [], Services },
    contents: { secret, config: new Map() },
  };
}

/** One run of `starling deploy` or `starling rollback`, against a simulated cluster. */
class Deployer {
  readonly said: string[] = [];
  /** Every call but a GET, as `METHOD PATH`. */
  readonly posts: string[] = [];
  readonly interrupt = new AbortController();
  /** While true, none of its calls arrives. */
  isCutOff = false;

  constructor(
    private readonly cluster: SimCluster,
    private readonly token: string,
  ) {}

  deploy(source, flags = {}) {
    return this.#run((session) => goalOfFile(session, source, { resolveImage: 'never', ...flags }), flags);
  }

  rollBack(flags = {}) {
    return this.#run((session) => goalOfRollback(session, flags), flags);
  }

  async #run(goalOf, flags) {
    const { clock, random } = this.cluster;
    const api = { call: this.#call.bind(this), lastLines: async (id) => ({ Log: [`the log of ${id}`] }) };
    const say = (text) => void this.said.push(text);
    const reporter = { say, warn: say, show: () => {} };
    const session = { name: 'shop', api, reporter, clock, random, signal: this.interrupt.signal };
    return explain(api, await deploy(session, goalOf, { timeoutMs: 90_000, ...flags }));
  }

  async #call({ method = 'GET', path, headers = {}, body = undefined }, reply) {
    if (this.isCutOff) throw new Unreachable('No answer.');
    if (method !== 'GET') this.posts.push(`${method} ${path}`);
    const init = { method, body: JSON.stringify(body), headers: { ...headers, Authorization: `Bearer ${this.token}` } };
    const response = await this.cluster.fetch(path, init).catch((error) => {
      throw new Unreachable(error.message);
    });
    const json = JSON.parse((await response.text()) || 'null');
    if (!response.ok) throw new Refusal(response.status, json.message, json.code);
    return reply.parse(json);
  }
}

/** `deploy` and `rollBack` run to their end. `deployer` gives a run to steer. */
export async function deploying(cluster: SimCluster) {
  const { Token } = await cluster.docker.ok('POST', '/starling/tokens', { Name: 'ci', Role: 'admin' });
  const deployer = () => new Deployer(cluster, Token);
  return {
    deployer,
    deploy: (source, flags = {}) => cluster.until(deployer().deploy(source, flags)),
    rollBack: (flags = {}) => cluster.until(deployer().rollBack(flags)),
    outcomes: async () => {
      const { body } = await cluster.docker.call('GET', '/starling/stacks/shop/releases' as string);
      return (body as { Outcome: string }[]).map(({ Outcome }) => Outcome);
    },
  };
}
