import { z } from 'zod';
import type { Graph } from '../../infra/graph-schema.ts';

const json = <T>(shape: z.ZodType<T>) =>
  z
    .string()
    .transform((text): unknown => JSON.parse(text))
    .pipe(shape);

const Resource = z.object({ label: z.string(), name: z.string(), arn: z.string() });

const Table = Resource.extend({
  hashKey: z.string(),
  rangeKey: z.string(),
  attributes: z.array(z.object({ name: z.string(), type: z.enum(['S', 'N', 'B']) })),
  streamEnabled: z.boolean().optional(),
  streamViewType: z.enum(['KEYS_ONLY', 'NEW_IMAGE', 'OLD_IMAGE', 'NEW_AND_OLD_IMAGES']).optional(),
  streamArn: z.string(),
});
export type TablePlan = Omit<z.infer<typeof Table>, 'label' | 'arn' | 'streamArn'>;

const Lambda = Resource.extend({
  role: z.string(),
  environment: z.object({ variables: z.record(z.string(), z.string()) }),
});

const Grant = z.strictObject({
  effect: z.literal('Allow').optional(),
  actions: z.array(z.string()),
  resources: z.array(z.string()),
});

const Role = Resource.extend({
  tags: z.record(z.string(), z.string()).default({}),
  inlinePolicies: z.tuple([z.object({ policy: json(z.object({ statements: z.array(Grant) })) })]),
});

const Mapping = z.object({
  eventSourceArn: z.string(),
  functionName: z.string(),
  batchSize: z.number(),
  maximumRetryAttempts: z.number().default(Number.POSITIVE_INFINITY),
  scalingConfig: z.object({ maximumConcurrency: z.number() }).optional(),
  functionResponseTypes: z.tuple([z.literal('ReportBatchItemFailures')]),
  filterCriteria: z.never('the emulator would deliver what this filter drops, so teach it filters first').optional(),
});

export type Plan = ReturnType<typeof planOf>;
export type FunctionPlan = Plan['functions'][number];

/** All that the emulator knows of the deployment. It refuses a graph that asks for something that it would ignore. */
export function planOf(graph: Graph) {
  const all = (type: string) => graph.resources.filter((resource) => resource.type.endsWith(`:${type}`));
  const one = <T>(type: string, shape: z.ZodType<T>, field?: string, value?: string): T =>
    z.tuple([shape]).parse(all(type).filter((resource) => !field || resource[field] === value))[0];

  const functions = Object.entries(graph.handlers).map(([component, handler]) => {
    const { name, arn, role, environment } = one('Function', Lambda, 'label', `${component}Function`);
    const { tags, inlinePolicies } = one('Role', Role, 'arn', role);
    return {
      ...{ title: component.replace(/Handler$/, ''), name, arn, role, tags },
      ...{ bundle: `${component}.mjs`, exported: handler.split('.').at(-1) ?? '' },
      environment: environment.variables,
      grants: inlinePolicies[0].policy.statements,
    };
  });
  const titleOf = (reference: string): string =>
    z.string().parse(functions.find(({ name, arn }) => [name, arn].includes(reference))?.title);
  const consumerOf = (source: string) => {
    const { functionName, ...mapping } = one('EventSourceMapping', Mapping, 'eventSourceArn', source);
    return { ...mapping, title: titleOf(functionName) };
  };

  const tables = z.array(Table).parse(all('Table'));
  const streamed = Table.parse(tables.find(({ streamEnabled }) => streamEnabled));
  const workQueue = one('Queue', Resource.extend({ url: z.string() }), 'label', 'WorkQueue');
  const nodeRole = one('Role', Resource.extend({ assumeRolePolicy: json(z.unknown()) }), 'label', 'NodeRole');
  const { policy } = one('RolePolicy', z.object({ policy: json(z.unknown()) }), 'role', nodeRole.name);
  return {
    functions,
    tables,
    api: titleOf(one('FunctionUrl', z.object({ functionName: z.string() })).functionName),
    scheduled: titleOf(one('Schedule', z.object({ target: z.object({ arn: z.string() }) })).target.arn),
    stream: { table: streamed.name, ...consumerOf(streamed.streamArn) },
    work: { queue: workQueue.name, url: workQueue.url, ...consumerOf(workQueue.arn) },
    nodeRole: { ...nodeRole, policy },
  };
}
