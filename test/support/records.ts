// Plain records for the tables of the pure decisions. Each takes the fields that a case is about.

export const NOW = 1_000_000;
export const SECOND = 1000;

const versioned = (id) => ({ id, version: 1, createdAt: 0, updatedAt: 0 });

export const aNode = (id, { state = 'ready', lost = undefined, Availability = 'active', since = 0, ...rest } = {}) => ({
  ...versioned(id),
  address: '192.0.2.1',
  spec: { Labels: {}, Role: 'worker', Availability },
  status: { state, lost, since },
  description: { Hostname: id, Resources: {}, Engine: { Labels: {}, Plugins: [] }, Platform: {}, ...rest },
});

export const LOST = { state: 'down', lost: true };

export const byId = (records) => new Map(records.map((record) => [record.id, record]));

/** From `revision desired/observed`, such as `v1 running/failed`. It is on node n1 unless it is pending. */
export function aTask(description, fields = {}) {
  const [revision, desired, state] = description.split(/[ /]/);
  return {
    ...versioned('task'),
    serviceId: 'service',
    slot: 1,
    serial: 1,
    revision,
    desired,
    status: { state, message: '', timestamp: 0 },
    nodeId: state === 'pending' ? undefined : 'n1',
    ...fields,
  };
}
