import { type ChildProcess, fork } from 'node:child_process';
import { devNull } from 'node:os';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { REGION } from './account.ts';
import type { Concurrency } from './concurrency.ts';
import { post } from './http.ts';
import type { FunctionPlan } from './plan.ts';

interface Instance {
  child: ChildProcess;
  port: Promise<number>;
  busy: number;
}

export function environmentOf({ title, environment }: FunctionPlan, endpoint: string): NodeJS.ProcessEnv {
  return {
    ...environment,
    AWS_REGION: REGION,
    // The gateway knows its caller by this.
    AWS_ACCESS_KEY_ID: title,
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: endpoint,
    NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
    NODE_NO_WARNINGS: '1',
  };
}

/**
 * A function that is invoked with JSON: its bundle, in a process that has only the function's environment.
 * Unlike Lambda, and to spare the machine, one process takes overlapping invocations.
 */
export class Lambda {
  readonly counts = { invocations: 0, coldStarts: 0 };
  private warm: Instance | undefined;

  constructor(
    private readonly plan: FunctionPlan,
    private readonly endpoint: string,
    private readonly node: string,
    private readonly concurrency: Concurrency,
  ) {}

  /** Gives undefined if the function fails. An event source waits while the account is at its quota. */
  async invoke<T>(event: object): Promise<T | undefined> {
    for (;;) {
      const invocation = this.concurrency.admit(() => this.call<T>(event));
      if (invocation) return invocation;
      await sleep(250);
    }
  }

  private call<T>(event: object): Promise<T | undefined> {
    return this.withProcess(async (port) => {
      const { status, body } = await post({ host: '127.0.0.1', port }, JSON.stringify(event));
      return status === 200 ? JSON.parse(body) : undefined;
    }).catch(() => undefined);
  }

  /** Starts a process ahead of its first invocation. */
  async warmUp(): Promise<void> {
    await this.withProcess(async () => undefined);
  }

  /** The next invocation gets a cold process. The present one ends when its invocations have. */
  recycle(): void {
    if (this.warm?.busy === 0) this.warm.child.kill();
    this.warm = undefined;
  }

  private async withProcess<T>(use: (port: number) => Promise<T>): Promise<T> {
    this.warm ??= this.start();
    const instance = this.warm;
    this.counts.invocations++;
    instance.busy++;
    try {
      return await use(await instance.port);
    } finally {
      if (--instance.busy === 0 && instance !== this.warm) instance.child.kill();
    }
  }

  private start(): Instance {
    const { title, bundle, exported } = this.plan;
    const env = environmentOf(this.plan, this.endpoint);
    const child = fork('runtime.mjs', [resolve('bundles', bundle), exported], { env, execPath: this.node });
    this.counts.coldStarts++;
    const port = new Promise<number>((listening, fail) => {
      child.once('message', (message) => listening(Number(message)));
      child.once('exit', (code) => {
        if (this.warm?.child === child) this.warm = undefined;
        fail(new Error(`the ${title} function's process ended with ${code}`));
      });
    });
    return { child, port, busy: 0 };
  }
}
