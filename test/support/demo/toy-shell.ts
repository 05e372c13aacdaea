import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import type { TunnelHandler } from '../../../agent/contracts/module.ts';
import { containerSpecOf } from '../../../agent/contracts/task.ts';
import { ContainerCall, type ReplyHead } from '../../../core/protocol/tunnel/container-calls.ts';
import { partsOf } from '../../../core/protocol/tunnel/container-replies.ts';
import type { FakeContainer, FakeExecutor } from '../fake-executor.ts';

const GREETING = 'A demo has no containers, so this is a toy shell. It knows echo, env, hostname and exit.\r\n';

/** Answers the calls that a terminal makes on a container. */
export function toyShell(engine: FakeExecutor): TunnelHandler {
  const ended = new Set<string | undefined>();
  return async (params, tunnel) => {
    const { name, taskId, execId } = ContainerCall.parse(params);
    const begin = (head: ReplyHead): void => void tunnel.write(`${JSON.stringify(head)}\n`);
    const answer = (status: number, body: object | string): void => {
      const isText = typeof body === 'string';
      begin({ status, headers: isText ? {} : { 'content-type': 'application/json' } });
      tunnel.write(isText ? body : JSON.stringify(body));
    };
    const container = engine.running().find(({ task }) => task.id === taskId);
    if (!container) return answer(409, `the container of task ${taskId} is not running`);
    if (name === 'create-exec') return answer(201, { Id: taskId + randomBytes(32).toString('hex') });
    if (name === 'resize-exec') return answer(200, '');
    if (name === 'inspect-exec') return answer(200, { ID: taskId + execId, Running: !ended.has(execId), ExitCode: 0 });
    if (name !== 'start-exec') return answer(501, 'a demo has no containers');
    begin({ status: 200, headers: { 'content-type': 'application/vnd.docker.raw-stream' }, output: 'terminal' });
    await converse(container, tunnel).finally(() => ended.add(execId));
  };
}

async function converse(container: FakeContainer, tunnel: Duplex): Promise<void> {
  tunnel.write(`${GREETING}$ `);
  let line = '';
  for await (const part of partsOf(tunnel)) {
    // Arrow keys and the like are dropped.
    for (const key of String(part).replace(/\p{Cc}\[[\d;]*[A-Z~]/gu, '')) {
      if (key === '\x04' || (key === '\r' && line.trim() === 'exit')) return void tunnel.write('\r\n');
      if (key === '\r' || key === '\x03') {
        tunnel.write(['', ...(key === '\r' ? run(container, line) : []), '$ '].join('\r\n'));
        line = '';
      } else if (key === '\x7f' && line) {
        tunnel.write('\b \b');
        line = line.slice(0, -1);
      } else if (!/\p{Cc}/u.test(key)) {
        tunnel.write(key);
        line += key;
      }
    }
  }
}

function run({ name, task }: FakeContainer, line: string): string[] {
  const [program, ...words] = line.trim().split(/\s+/);
  if (program === 'echo') return [words.join(' ')];
  if (program === 'env') return containerSpecOf(task).Env ?? [];
  if (program === 'hostname') return [name];
  return program ? [`${program}: not found`] : [];
}
