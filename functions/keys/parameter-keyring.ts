import { AwsClient } from 'aws4fetch';
import pRetry from 'p-retry';
import { z } from 'zod';
import type { Keyring } from '../cluster/keyring.ts';

const TIMEOUT_MS = 4000;

const Reply = z.object({
  __type: z.string().optional(),
  Parameter: z.object({ Value: z.base64() }).optional(),
});
type Reply = z.infer<typeof Reply>;

interface Options {
  firstKey: Buffer;
  /** A parameter's name is this, a slash and its generation. */
  path: string;
  region: string;
  endpoint?: string;
  credentials(): Promise<{ accessKeyId: string; secretAccessKey: string; sessionToken?: string }>;
}

/**
 * The deployment's own key, and then a SecureString in Parameter Store for each rotation, which no deployment touches.
 * Its three calls are signed by hand, since the SDK's client would add to every cold start of every cluster.
 */
export class ParameterKeyring implements Keyring {
  constructor(private readonly options: Options) {}

  placeOf(generation: number): string {
    return generation === 1 ? "the functions' environment" : `the SSM parameter ${this.#nameOf(generation)}`;
  }

  async read(generation: number): Promise<Buffer | undefined> {
    if (generation === 1) return this.options.firstKey;
    const input = { Name: this.#nameOf(generation), WithDecryption: true };
    const { Parameter } = await this.#call('GetParameter', input, 'ParameterNotFound');
    return Parameter && Buffer.from(Parameter.Value, 'base64');
  }

  async add(generation: number, key: Buffer): Promise<void> {
    const input = { Name: this.#nameOf(generation), Value: key.toString('base64'), Type: 'SecureString' };
    await this.#call('PutParameter', { ...input, Tier: 'Standard', Overwrite: false }, 'ParameterAlreadyExists');
  }

  async retireBefore(generation: number): Promise<void> {
    // The first key stays in the environment, where it opens nothing.
    if (generation > 2)
      await this.#call('DeleteParameter', { Name: this.#nameOf(generation - 1) }, 'ParameterNotFound');
  }

  #nameOf(generation: number): string {
    return `${this.options.path}/${generation}`;
  }

  /** `harmless` is the error that counts as an answer. */
  async #call(operation: string, input: object, harmless: string): Promise<Reply> {
    const { region, credentials } = this.options;
    const domain = region.startsWith('cn-') ? 'amazonaws.com.cn' : 'amazonaws.com';
    const client = new AwsClient({ ...(await credentials()), region, service: 'ssm', retries: 0 });
    const attempt = async (): Promise<Reply> => {
      const response = await client.fetch(this.options.endpoint ?? `https://ssm.${region}.${domain}`, {
        headers: { 'Content-Type': 'application/x-amz-json-1.1', 'X-Amz-Target': `AmazonSSM.${operation}` },
        method: 'POST',
        body: JSON.stringify(input),
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      const reply = Reply.parse(await response.json());
      if (response.ok || reply.__type?.endsWith(harmless)) return reply;
      throw new Error(`SSM refused ${operation} under ${this.options.path}: ${reply.__type ?? response.status}`);
    };
    // Many functions may ask at once after a rotation, and SSM throttles at 40 calls a second.
    return pRetry(attempt, { retries: 4, minTimeout: 100, randomize: true });
  }
}
