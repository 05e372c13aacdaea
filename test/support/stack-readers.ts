import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { readStack } from '../../cli/deploy/compose/read-stack.ts';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import { openSocket } from '../../platform/http-client.ts';
import { DockerCli, type Lab, StarlingCli } from './lab/index.ts';
import { DockerClient } from './sim/docker.ts';

/** A real server with no nodes, which stores what each reader of Compose files makes of them. */
export class StackReaders {
  private constructor(
    private readonly docker: DockerCli,
    readonly api: DockerClient,
  ) {}

  static async start({ hub }: Lab): Promise<StackReaders> {
    const starling = await StarlingCli.on(hub);
    await starling.spawn('server', '--listen=127.0.0.1:2378').waitFor(/"listening"/);
    const socket = join(hub.dir, 'api.sock');
    await starling.spawn('connect', `--socket=${socket}`).waitFor(/Listening/);
    const api = new DockerClient(async (path, { method, body }) => {
      const reply = await openSocket(socket, path, { method, body: body?.toString() });
      const headers = { 'Content-Type': reply.headers['content-type'] ?? '' };
      return new Response((await text(reply)) || null, { status: reply.statusCode, headers });
    });
    return new StackReaders(new DockerCli(hub, { DOCKER_HOST: `unix://${socket}` }), api);
  }

  async byDocker(name: string, files: string[]) {
    await this.deploy(name, files);
    return this.takeStored(name);
  }

  async byStarling(name: string, files: string[]) {
    await this.write(name, files);
    return this.takeStored(name);
  }

  async deploy(name: string, files: string[]) {
    await this.docker.run('stack', 'deploy', '--resolve-image=never', ...files.map((file) => `-c=${file}`), name);
  }

  async write(name: string, files: string[]) {
    const { stack, contents } = await readStack({ name, files, profiles: [], envFiles: [] });
    const { api } = this;
    for (const network of stack.Networks) await api.ok('POST', '/networks/create', network);
    for (const { Sha256, ...spec } of stack.Secrets) {
      await api.ok('POST', '/secrets/create', { ...spec, Data: contents.secret.get(spec.Name)?.toString('base64') });
    }
    for (const { Sha256, ...spec } of stack.Configs) {
      await api.ok('POST', '/configs/create', { ...spec, Data: contents.config.get(spec.Name)?.toString('base64') });
    }
    for (const volume of stack.Volumes) await api.ok('POST', '/volumes/create', volume);
    for (const { Spec } of stack.Services) {
      const { Secrets = [], Configs = [] } = Spec.TaskTemplate?.ContainerSpec ?? {};
      for (const each of Secrets) each.SecretID = (await api.get(`/secrets/${each.SecretName}`)).ID;
      for (const each of Configs) each.ConfigID = (await api.get(`/configs/${each.ConfigName}`)).ID;
      await api.ok('POST', '/services/create', Spec);
    }
  }

  /** Removes the stack, and gives what it held, with names in the place of IDs. */
  async takeStored(name: string) {
    const { api } = this;
    const filters = { label: [`${STACK_LABEL}=${name}`] };
    const names = new Map([
      ...(await api.get('/networks')).map(({ Id, Name }) => [Id, Name] as const),
      ...[...(await api.get('/secrets')), ...(await api.get('/configs'))].map(
        ({ ID, Spec }) => [ID, Spec.Name] as const,
      ),
    ]);
    const stored: Record<string, unknown> = {};
    for (const kind of ['services', 'secrets', 'configs'] as const) {
      for (const { ID, Spec } of await api.get(`/${kind}`, filters)) {
        stored[`${kind}/${Spec.Name}`] = Spec;
        await api.ok('DELETE', `/${kind}/${ID}`);
      }
    }
    for (const { Id, Name, Driver, Internal, Attachable, Labels, Options } of await api.get('/networks', filters)) {
      const mtu = Options?.['com.docker.network.driver.mtu'];
      stored[`networks/${Name}`] = { Driver, Internal, Attachable, Labels, mtu };
      await api.ok('DELETE', `/networks/${Id}`);
    }
    return JSON.parse(JSON.stringify(stored), (_, value) => names.get(value) ?? value);
  }
}
