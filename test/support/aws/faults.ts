import type { Reply } from './http.ts';
import type { Operation } from './operations.ts';

type Forward = (input?: object) => Promise<Reply>;

interface Fault {
  /** It strikes the first call that it applies to, and then one in this many, up to `most` times. */
  every: number;
  most?: number;
  applies(caller: string, operation: Operation): boolean;
  strike(operation: Operation, forward: Forward): Reply | Promise<Reply>;
}

/** An error as the service itself words it. */
export function refusal({ service }: Operation, status: number, code: string, details: object = {}): Reply {
  if (service === 'sts') {
    return { status, type: 'text/xml', body: `<ErrorResponse><Error><Code>${code}</Code></Error></ErrorResponse>` };
  }
  const namespace = service === 'sqs' ? 'com.amazonaws.sqs' : 'com.amazonaws.dynamodb.v20120810';
  const body = JSON.stringify({ __type: `${namespace}#${code}`, message: code, ...details });
  return { status, type: 'application/x-amz-json-1.0', body };
}

function cancelledFor(Code: string): Fault['strike'] {
  return (operation) => {
    const CancellationReasons = operation.input.TransactItems?.map((_, at) => ({ Code: at === 0 ? Code : 'None' }));
    return refusal(operation, 400, 'TransactionCanceledException', { CancellationReasons });
  };
}

const THROTTLED = {
  dynamodb: 'ThrottlingException',
  sqs: 'RequestThrottled',
  sts: 'Throttling',
  ssm: 'ThrottlingException',
};
const isTransaction: Fault['applies'] = (_, { name }) => name === 'TransactWriteItems';

const FAULTS: Record<string, Fault> = {
  'transaction conflict': { every: 4, applies: isTransaction, strike: cancelledFor('TransactionConflict') },
  'throttled transaction': { every: 4, applies: isTransaction, strike: cancelledFor('ThrottlingError') },

  'unprocessed keys': {
    every: 2,
    applies: (_, { input }) => Object.values(input.RequestItems ?? {}).some(({ Keys }) => Keys.length > 1),
    async strike({ input }, forward) {
      const part = (from: number, to?: number) =>
        Object.fromEntries(
          Object.entries(input.RequestItems ?? {}).map(([table, it]) => [
            table,
            { ...it, Keys: it.Keys.slice(from, to) },
          ]),
        );
      const reply = await forward({ ...input, RequestItems: part(0, 1) });
      return { ...reply, body: JSON.stringify({ ...JSON.parse(reply.body), UnprocessedKeys: part(1) }) };
    },
  },

  // The SDK does not retry this one. It fails the write of a batch's events, and so the batch.
  'expired credentials, storing events': {
    every: 3,
    most: 2,
    applies: (caller, { name, input }) =>
      caller === 'Stream' && name === 'PutItem' && JSON.stringify(input.Item).includes('events'),
    strike: (operation) => refusal(operation, 400, 'ExpiredTokenException'),
  },
  'expired credentials, dispatching': {
    every: 3,
    most: 2,
    applies: (caller, { input }) => caller === 'Stream' && !!input.QueueUrl?.endsWith('.fifo'),
    strike: (operation) => refusal(operation, 403, 'ExpiredToken'),
  },

  throttling: {
    every: 13,
    applies: (caller) => caller !== 'node',
    strike: (operation) => refusal(operation, 400, THROTTLED[operation.service]),
  },

  'short page': {
    every: 2,
    applies: (_, { name }) => name === 'Query',
    strike: ({ input }, forward) => forward({ ...input, Limit: 1 }),
  },
};

/** Strikes by count and not by chance, so that every kind of fault is sure to happen. */
export class Faults {
  isOn = false;
  readonly struck = Object.fromEntries(Object.keys(FAULTS).map((name) => [name, 0]));
  private readonly seen = new Map<string, number>();

  async pass(caller: string, operation: Operation, forward: Forward): Promise<Reply> {
    for (const [name, { every, most, applies, strike }] of this.isOn ? Object.entries(FAULTS) : []) {
      const [seen, struck] = [this.seen.get(name) ?? 0, this.struck[name] ?? 0];
      if (struck === most || !applies(caller, operation)) continue;
      this.seen.set(name, seen + 1);
      if (seen % every !== 0) continue;
      this.struck[name] = struck + 1;
      return strike(operation, forward);
    }
    return forward();
  }
}
