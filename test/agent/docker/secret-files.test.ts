import { expect, test } from 'vitest';
import { TaskFailure } from '../../../agent/contracts/task.ts';
import { SecretFiles } from '../../../agent/docker/secret-files.ts';
import { NO_SECRETS } from '../../support/fake-executor.ts';
import { idOf, NODE_ID, specOf } from '../fixtures.ts';

test('a task with a secret is rejected where the folder is not on a tmpfs', async () => {
  const spec = specOf({
    ContainerSpec: { Secrets: [{ SecretID: idOf('key'), SecretName: 'key', File: { Name: 'key' } }] },
  });
  const files = new SecretFiles([import.meta.dirname], NO_SECRETS, () => expect.unreachable());
  const task = { id: idOf('task'), nodeId: NODE_ID, genericResources: [], spec };
  const error = await files.prepare(task, new AbortController().signal).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TaskFailure);
  expect(error.message).toMatch(/is not a tmpfs; give the agent --secrets-dir/);
});
