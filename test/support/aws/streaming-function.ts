import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { ACCOUNT, REGION } from './account.ts';

export interface LambdaRuntime {
  node: string;
  client: string;
}

export interface Code {
  root: string;
  /** A module's name, a dot, and what it exports. */
  handler: string;
  env: NodeJS.ProcessEnv;
}

interface Invocation {
  event: object;
  begin(output: IncomingMessage): void;
  fail(error: Error): void;
}

const TIMEOUT_MS = 900_000;
/** Unlike Lambda, and to spare the machine, an invocation waits this long for a warm process before one is started. */
const PATIENCE_MS = 250;

/** One process under Lambda's runtime client, and the Runtime API that it calls. It takes one invocation at a time. */
class Sandbox {
  /** The runtime's open call for its next invocation. */
  poll: ServerResponse | undefined;
  invocation: Invocation | undefined;
  private child: ChildProcess | undefined;
  private readonly api = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (request, response) =>
    this.answer(request, response),
  );

  constructor(private readonly onPoll: () => void) {}

  /** Resolves when the process has ended. */
  async run({ node, client }: LambdaRuntime, { root, handler, env }: Code): Promise<void> {
    await once(this.api.listen(0, '127.0.0.1'), 'listening');
    this.child = spawn(node, [client, handler], {
      cwd: root,
      stdio: ['ignore', 'inherit', 'inherit'],
      env: {
        ...env,
        _HANDLER: handler,
        LAMBDA_TASK_ROOT: root,
        AWS_LAMBDA_RUNTIME_API: `127.0.0.1:${(this.api.address() as AddressInfo).port}`,
        AWS_LAMBDA_NODEJS_USE_ALTERNATIVE_CLIENT_1: 'true',
        AWS_LAMBDA_FUNCTION_NAME: handler,
        AWS_LAMBDA_FUNCTION_VERSION: '$LATEST',
        AWS_LAMBDA_FUNCTION_MEMORY_SIZE: '768',
        AWS_LAMBDA_LOG_GROUP_NAME: handler,
        AWS_LAMBDA_LOG_STREAM_NAME: handler,
      },
    });
    await once(this.child, 'exit');
    this.api.close().closeAllConnections();
    this.invocation?.fail(new Error(`${handler} ended before it answered`));
  }

  take(invocation: Invocation): void {
    this.invocation = invocation;
    this.poll
      ?.writeHead(200, {
        'Lambda-Runtime-Aws-Request-Id': randomUUID(),
        'Lambda-Runtime-Deadline-Ms': Date.now() + TIMEOUT_MS,
        'Lambda-Runtime-Invoked-Function-Arn': `arn:aws:lambda:${REGION}:${ACCOUNT}:function:streaming`,
      })
      .end(JSON.stringify(invocation.event));
    this.poll = undefined;
  }

  kill(): void {
    this.child?.kill('SIGKILL');
  }

  private answer(request: IncomingMessage, response: ServerResponse): void {
    if (request.url?.endsWith('/invocation/next')) {
      this.poll = response;
      this.onPoll();
      return;
    }
    request.once('end', () => {
      this.invocation = undefined;
      response.writeHead(202).end();
    });
    // The other call is the report of a failed start, which the runtime has logged too.
    if (request.url?.endsWith('/response')) this.invocation?.begin(request);
    else request.resume();
  }
}

/** A streaming function, with a process for each invocation that is under way. */
export class StreamingFunction {
  readonly counts = { invocations: 0, coldStarts: 0 };
  private readonly sandboxes = new Set<Sandbox>();
  private readonly retired = new Set<Sandbox>();
  private readonly waiting: Invocation[] = [];
  private growing: NodeJS.Timeout | undefined;

  constructor(
    private readonly runtime: LambdaRuntime,
    private readonly code: Code,
  ) {}

  /** Gives what the runtime posts, as it posts it. */
  invoke(event: object): Promise<IncomingMessage> {
    this.counts.invocations++;
    return new Promise((begin, fail) => {
      this.waiting.push({ event, begin, fail });
      this.assign();
    });
  }

  /** Starts a process ahead of its first invocation. */
  warmUp(): void {
    const sandbox = new Sandbox(() => {
      hasStarted = true;
      this.assign();
    });
    let hasStarted = false;
    this.counts.coldStarts++;
    this.sandboxes.add(sandbox);
    void sandbox.run(this.runtime, this.code).then(() => {
      this.sandboxes.delete(sandbox);
      this.retired.delete(sandbox);
      if (!hasStarted) this.waiting.shift()?.fail(new Error(`${this.code.handler} did not start`));
      this.assign();
    });
  }

  /** The next invocation gets a cold process. The present ones end when their invocations have. */
  recycle(): void {
    for (const sandbox of this.sandboxes) this.retired.add(sandbox);
    this.sandboxes.clear();
    this.assign();
  }

  stop(): void {
    clearTimeout(this.growing);
    this.waiting.length = 0;
    for (const sandbox of [...this.sandboxes, ...this.retired]) sandbox.kill();
  }

  private assign(): void {
    for (const sandbox of this.retired) if (sandbox.poll) sandbox.kill();
    for (const sandbox of this.sandboxes) {
      const invocation = sandbox.poll && this.waiting.shift();
      if (invocation) sandbox.take(invocation);
    }
    if (this.waiting.length === 0) {
      clearTimeout(this.growing);
      this.growing = undefined;
      return;
    }
    this.growing ??= setTimeout(() => {
      this.growing = undefined;
      if ([...this.sandboxes].every(({ invocation }) => invocation)) this.warmUp();
    }, PATIENCE_MS);
  }
}
