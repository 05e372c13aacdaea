// Stacks named `shop` for the planner, and the plainest way to carry a plan out.
import { createHash } from 'node:crypto';
import { specToSend } from '../../../core/protocol/stack-specs.ts';
import { Plan, STACK_LABEL, type Stack, type StackService } from '../../../core/protocol/stacks.ts';
import { type DockerClient, serviceSpec } from './docker.ts';

export const OWN = { [STACK_LABEL]: 'shop' };

export const stackOf = (Services: StackService[], rest: Partial<Stack> = {}): Stack => ({
  Networks: [],
  Volumes: [],
  Secrets: [],
  Configs: [],
  Services,
  ...rest,
});

export function service(name: string, { container = {}, template = {}, after = [], ...fields } = {}): StackService {
  const TaskTemplate = { ...template, ContainerSpec: container };
  return {
    Spec: serviceSpec(`shop_${name}`, { ...fields, TaskTemplate, Labels: { ...OWN, ...fields.Labels } }),
    DependsOn: after.map((other) => ({ Service: `shop_${other}`, Condition: 'service_started' })),
  };
}

export const network = (name: string, fields = {}) => ({ Name: `shop_${name}`, Labels: OWN, ...fields });

export function file(name: string, content: string, fields = {}) {
  return { Name: `shop_${name}`, Labels: OWN, Sha256: createHash('sha256').update(content).digest('hex'), ...fields };
}

export async function createFile(docker: DockerClient, kind: string, name: string, content: string, Labels = OWN) {
  return (await docker.ok('POST', `/${kind}s/create`, { Name: `shop_${name}`, Labels, Data: btoa(content) })).ID;
}

export const mounted = (name: string) => ({ Secrets: [{ SecretName: name, File: { Name: 'key' } }] });
export const publishing = (PublishedPort: number, PublishMode = 'ingress') => ({
  EndpointSpec: { Ports: [{ PublishedPort, TargetPort: 80, PublishMode }] },
});

export async function planOf(docker: DockerClient, Stack: Stack, Prune = false): Promise<Plan> {
  return Plan.parse(await docker.ok('POST', '/starling/stacks/shop/plan', { Stack, Prune }));
}

export const actionsOf = ({ Steps }: Plan) => Steps.map(({ Action, Name }) => `${Action} ${Name}`);

/** Takes the steps in order, without waiting. Secrets and configs must exist already. */
export async function apply(docker: DockerClient, stack: Stack, prune = false): Promise<Plan> {
  const plan = await planOf(docker, stack, prune);
  if (plan.Errors.length > 0) throw new Error(plan.Errors.join('\n'));
  const files = { secret: await docker.get('/secrets'), config: await docker.get('/configs') };
  const find = (kind, name) => ({ name, id: files[kind].find(({ Spec }) => Spec.Name === name).ID });
  for (const { Kind, Name, Action, ID } of plan.Steps.filter(({ Action }) => Action !== 'keep')) {
    if (Kind !== 'service') {
      const request = [...stack.Networks, ...stack.Volumes].find((each) => each.Name === Name);
      await docker.ok('POST', `/${Kind}s/create`, request);
    } else if (Action === 'remove') await docker.ok('DELETE', `/services/${ID}`);
    else {
      const current = ID ? await docker.get(`/services/${ID}`) : undefined;
      const spec = specToSend(stack.Services.find(({ Spec }) => Spec.Name === Name).Spec, current?.Spec, find);
      await docker.ok(
        'POST',
        ID ? `/services/${ID}/update?version=${current.Version.Index}` : '/services/create',
        spec,
      );
    }
  }
  return plan;
}

/** Each service has a reservation, a port, a secret, twenty variables and a network, and depends on the one before. */
export function largeStack(size: number, image: string): Stack {
  const services = Array.from({ length: size }, (_, at) =>
    service(`s${at}`, {
      image,
      replicas: 3,
      after: at > 0 ? [`s${at - 1}`] : [],
      ...publishing(8000 + at),
      container: { ...mounted('shop_key'), Env: Array.from({ length: 20 }, (_, each) => `VARIABLE_${each}=${at}`) },
      template: {
        Networks: [{ Target: 'shop_default', Aliases: [`s${at}`] }],
        Resources: { Reservations: { NanoCPUs: 1e7, MemoryBytes: 2 ** 24 } },
      },
    }),
  );
  return stackOf(services, { Networks: [network('default')], Secrets: [file('key', 'one')] });
}
