import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import type { DockerClient } from './sim/docker.ts';

export const SERVICES_PER_STACK = 10;

/** The stack `stackN`: an overlay, and services `stackN_s0`… of three replicas, each on it and with a published port. */
export async function addStack(docker: DockerClient, number: number): Promise<void> {
  const stack = `stack${number}`;
  const Labels = { [STACK_LABEL]: stack };
  const { Id } = await docker.ok('POST', '/networks/create', { Name: `${stack}_default`, Driver: 'overlay', Labels });
  const Env = Array.from({ length: 10 }, (_, at) => `SETTING_${at}=a value of some length`);
  for (let at = 0; at < SERVICES_PER_STACK; at++) {
    await docker.create(`${stack}_s${at}`, {
      replicas: 3,
      Labels,
      TaskTemplate: { ContainerSpec: { Env, Labels }, Networks: [{ Target: Id, Aliases: [`s${at}`] }] },
      EndpointSpec: { Ports: [{ PublishedPort: 10_000 + number * SERVICES_PER_STACK + at, TargetPort: 80 }] },
    });
  }
}
