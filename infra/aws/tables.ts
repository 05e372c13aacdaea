export interface Tables {
  state: sst.aws.Dynamo;
  auxiliary: sst.aws.Dynamo;
}

export function createTables(): Tables {
  const common = {
    fields: { pk: 'string', sk: 'string' },
    primaryIndex: { hashKey: 'pk', rangeKey: 'sk' },
    ttl: 'expiresAt',
    deletionProtection: $app.protect,
  } as const;
  return {
    state: new sst.aws.Dynamo('State', { ...common, stream: 'new-and-old-images' }),
    auxiliary: new sst.aws.Dynamo('Chatter', common),
  };
}
