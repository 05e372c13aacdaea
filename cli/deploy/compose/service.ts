import { checkOptions } from '../../../core/driver/clashes.ts';
import { OPTION_PREFIX } from '../../../core/driver/options.ts';
import { BadOption } from '../../../core/driver/read-options.ts';
import type { Placement, ServiceSpec } from '../../../core/engine/service-spec.ts';
import type { StackService } from '../../../core/protocol/stacks.ts';
import { containerSpec } from './container.ts';
import { dependencies, lifecycle } from './lifecycle.ts';
import { attachments, checkLinks, publishedPorts } from './networks.ts';
import type { Service } from './project.ts';
import { resources } from './resources.ts';
import { projectName, type ServiceScope, stackLabels } from './scope.ts';
import { unlessEmpty } from './values.ts';

/** A constraint compares with the name that an engine reports, which is the kernel's. */
const MACHINES = new Map([
  ['amd64', 'x86_64'],
  ['arm64', 'aarch64'],
]);

export function stackService(service: Service, scope: ServiceScope): StackService {
  checkImage(service, scope);
  checkLinks(service, scope);
  const { deploy = {}, logging } = service;
  const { RestartPolicy, ...running } = lifecycle(service, scope);
  const Spec: ServiceSpec = {
    Name: `${scope.stack}_${scope.key}`,
    Labels: { ...stackLabels(scope, deploy.labels), 'com.docker.stack.image': service.image ?? '' },
    TaskTemplate: {
      ContainerSpec: containerSpec(service, scope),
      Resources: resources(service, scope.findings),
      RestartPolicy,
      Placement: placement(service, scope),
      Networks: leavesDefaultNetwork(service) ? undefined : attachments(service, scope),
      LogDriver: logging && { Name: logging.driver, Options: logging.options },
    },
    ...running,
    EndpointSpec: { Mode: deploy.endpoint_mode?.toLowerCase(), Ports: publishedPorts(service, scope) },
  };
  try {
    checkOptions(Spec);
  } catch (error) {
    if (!(error instanceof BadOption)) throw error;
    scope.findings.refuse(error.message);
  }
  return { Spec, DependsOn: dependencies(service, scope) };
}

/** Compose puts a service on the default network, not knowing what this label means. */
function leavesDefaultNetwork({ labels = {}, networks = {} }: Service): boolean {
  return `${OPTION_PREFIX}network_mode` in labels && Object.keys(networks).join() === 'default';
}

function checkImage({ image, build }: Service, { stack, key, findings }: ServiceScope): void {
  const name = image ?? `${projectName(stack)}-${key.toLowerCase()}:1`;
  const steps = `run "docker compose build ${key}", then "starling push ${name}" or push it to a registry`;
  if (!image) findings.refuse(`a deploy builds nothing, so it needs an image; add "image: ${name}", ${steps}`);
  else if (build) findings.at('build').warn(`ignored: a deploy builds nothing; for a new image, ${steps}`);
}

function placement({ deploy, platform }: Service, { findings }: ServiceScope): Placement {
  const { constraints = [], preferences, max_replicas_per_node } = deploy?.placement ?? {};
  const [os = 'linux', architecture] = platform?.split('/') ?? [];
  if (os !== 'linux') findings.at('platform').refuse('nodes run Linux; use a platform such as linux/amd64');
  const machine = architecture && (MACHINES.get(architecture) ?? architecture);
  return {
    Constraints: unlessEmpty(machine ? [...constraints, `node.platform.arch==${machine}`] : constraints),
    Preferences: preferences?.map(({ spread }) => ({ Spread: { SpreadDescriptor: spread } })),
    MaxReplicas: max_replicas_per_node,
  };
}
