import { z } from 'zod';
import { Lock, Release, ReleaseDetail, Rotated } from '../../../core/protocol/releases.ts';
import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import { randomId } from '../../../core/util/ids.ts';
import type { SimCluster } from './cluster.ts';
import { type DockerClient, serviceSpec } from './docker.ts';

export const SHOP = '/starling/stacks/shop';
export const IN_SHOP = { [STACK_LABEL]: 'shop' };

/** The stack `shop`, with one service and one secret. */
export const shopRelease = (Action = 'rotate', secret: object = {}) => ({
  Stack: {
    ...{ Networks: [], Volumes: [], Configs: [] },
    Secrets: [{ Name: 'shop_db', Labels: IN_SHOP, ...secret }],
    Services: [{ Spec: serviceSpec('shop_web', { Labels: IN_SHOP }), DependsOn: [] }],
  },
  Steps: [{ Kind: 'secret', Name: 'shop_db', Action, Changes: [] }],
});

export const history = async (docker: DockerClient) => z.array(Release).parse(await docker.get(`${SHOP}/releases`));
export const outcomes = async (docker: DockerClient) =>
  (await history(docker)).map((release) => `${release.Number} ${release.Outcome}`);
export const detail = async (docker: DockerClient, number: number) =>
  ReleaseDetail.parse(await docker.get(`${SHOP}/releases/${number}`));
export const secretNames = async (docker: DockerClient) =>
  (await docker.get('/secrets')).map(({ Spec }) => Spec.Name).sort();

/** One run of `starling deploy` on that stack, a call at a time. */
export class Deploying {
  readonly path: string;

  constructor(
    cluster: SimCluster,
    readonly docker: DockerClient = cluster.docker,
  ) {
    this.path = `${SHOP}/locks/${randomId(cluster.random)}`;
  }

  async lock() {
    return Lock.parse(await this.docker.ok('PUT', this.path));
  }

  renew() {
    return this.docker.ok('POST', `${this.path}/renew`);
  }

  unlock() {
    return this.docker.ok('DELETE', this.path);
  }

  async begin(request: object = shopRelease()) {
    return Release.parse(await this.docker.ok('POST', `${this.path}/release`, request));
  }

  /** To new content, or as the fields say. */
  async rotate(to: string | object, kind = 'secrets') {
    const rotation = { Name: 'shop_db', Labels: IN_SHOP, ...(typeof to === 'string' ? { Data: btoa(to) } : to) };
    return Rotated.parse(await this.docker.ok('POST', `${this.path}/release/${kind}`, rotation)).ID;
  }

  async finish(Outcome = 'succeeded', Message?: string) {
    return Release.parse(await this.docker.ok('POST', `${this.path}/release/finish`, { Outcome, Message }));
  }

  /** Creates or updates the service, with that version of the secret. */
  async serve(SecretID: string) {
    const Secrets = [{ SecretID, SecretName: 'shop_db', File: { Name: 'db' } }];
    if ((await this.docker.call('GET', '/services/shop_web')).status === 404) {
      const TaskTemplate = { ContainerSpec: { Secrets }, RestartPolicy: { Delay: 0 } };
      await this.docker.create('shop_web', { Labels: IN_SHOP, TaskTemplate });
    } else {
      await this.docker.update('shop_web', (spec) => Object.assign(spec.TaskTemplate.ContainerSpec, { Secrets }));
    }
  }

  /** All of it. Gives the ID of the secret's version. */
  async all(content: string, outcome?: string) {
    await this.lock();
    await this.begin();
    const id = await this.rotate(content);
    await this.serve(id);
    await this.finish(outcome);
    await this.unlock();
    return id;
  }
}

/** What the state table still holds of stacks, their files and their values. */
export const leftovers = (cluster: SimCluster) =>
  cluster
    .storedKeys()
    .filter((key) => /^i(stacks|releases|secrets|configs|names#(secret|config)|loose-values)/.test(key));
