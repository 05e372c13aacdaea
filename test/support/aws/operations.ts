import { z } from 'zod';
import { ACCOUNT, REGION } from './account.ts';

const Target = z.looseObject({ TableName: z.string() });

const Input = z.looseObject({
  TableName: z.string().optional(),
  Limit: z.number().optional(),
  RequestItems: z.record(z.string(), z.looseObject({ Keys: z.array(z.unknown()) })).optional(),
  TransactItems: z.array(z.record(z.string(), Target)).optional(),
  QueueUrl: z.string().optional(),
  QueueName: z.string().optional(),
  tags: z.unknown().optional(),
  Name: z.string().optional(),
  Action: z.string().optional(),
  RoleArn: z.string().optional(),
  Policy: z.string().optional(),
});

export interface Operation {
  service: 'dynamodb' | 'sqs' | 'sts' | 'ssm';
  name: string;
  input: z.infer<typeof Input>;
}

const SERVICES: Record<string, Operation['service']> = { AmazonSQS: 'sqs', AmazonSSM: 'ssm' };

export function operationOf(target: string | undefined, body: string): Operation {
  if (target === undefined) {
    const input = Input.parse(Object.fromEntries(new URLSearchParams(body)));
    return { service: 'sts', name: input.Action ?? '', input };
  }
  const [api = '', name = ''] = target.split('.');
  return { service: SERVICES[api] ?? 'dynamodb', name, input: Input.parse(JSON.parse(body)) };
}

/** The actions and resources that IAM is asked about. An operation's name is not always its action's. */
export function permissionsFor({ service, name, input }: Operation): { action: string; resource: string }[] {
  if (service === 'sts') return [{ action: `sts:${name}`, resource: input.RoleArn ?? '' }];
  const arn = `arn:aws:${service}:${REGION}:${ACCOUNT}`;
  if (service === 'ssm') return [{ action: `ssm:${name}`, resource: `${arn}:parameter${input.Name}` }];
  if (service === 'sqs') {
    const resource = `${arn}:${input.QueueName ?? input.QueueUrl?.split('/').at(-1)}`;
    const actions = [name.replace(/Batch$/, ''), ...(input.tags ? ['TagQueue'] : [])];
    return actions.map((action) => ({ action: `sqs:${action}`, resource }));
  }
  const on = (action: string, table: string) => ({ action: `dynamodb:${action}`, resource: `${arn}:table/${table}` });
  if (input.TransactItems) {
    return input.TransactItems.flatMap(Object.entries).map(([kind, { TableName }]) => on(`${kind}Item`, TableName));
  }
  return (input.TableName ? [input.TableName] : Object.keys(input.RequestItems ?? {})).map((table) => on(name, table));
}
