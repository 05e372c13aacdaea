// Loaded into the server and the agents with `--import`. On SIGUSR2 it collects garbage, and writes down what is left.
import { renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

async function look() {
  const { Session } = createRequire(import.meta.url)('node:inspector/promises');
  const session = new Session();
  session.connect();
  const remote = async (value) => {
    globalThis.probed = value;
    return (await session.post('Runtime.evaluate', { expression: 'probed' })).result.objectId;
  };
  const local = async ({ objectId }) => {
    await session.post('Runtime.callFunctionOn', {
      objectId,
      functionDeclaration: 'function () { globalThis.probed = this; }',
    });
    return globalThis.probed;
  };
  /** V8 collects garbage before it answers. */
  const instancesOf = async (type) => {
    const { objects } = await session.post('Runtime.queryObjects', { prototypeObjectId: await remote(type.prototype) });
    return (await local(objects)).filter((each) => each.constructor === type && !Object.hasOwn(each, 'constructor'));
  };
  const backlogOf = async ({ queue }) => {
    const { privateProperties } = await session.post('Runtime.getProperties', { objectId: await remote(queue) });
    return (await local(privateProperties.find(({ name }) => name === '#entries').value)).length;
  };

  const [maps, sets] = [await instancesOf(Map), await instancesOf(Set)];
  const heapBytes = process.memoryUsage().heapUsed;
  // These are the shapes of `EmbeddedQueues`'s own records.
  const values = maps.flatMap((map) => [...map.values()]);
  const backlogs = [];
  for (const mailbox of values.filter((value) => value?.queue && value.grants)) backlogs.push(await backlogOf(mailbox));
  globalThis.probed = undefined;
  session.disconnect();
  return {
    heapBytes,
    entries: [...maps, ...sets].reduce((total, { size }) => total + size, 0),
    timers: process.getActiveResourcesInfo().filter((type) => type === 'Timeout').length,
    delayedWork: values.filter((value) => value?.dueAt && value.cancel).length,
    backlogs,
  };
}

process.on('SIGUSR2', async () => {
  const file = join(process.env.CHURN_PROBE_DIR, `${process.pid}.json`);
  writeFileSync(`${file}.draft`, JSON.stringify(await look()));
  renameSync(`${file}.draft`, file);
});
