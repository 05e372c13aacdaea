import { z } from 'zod';
import type { Reply } from './http.ts';
import type { Operation } from './operations.ts';

/** With the limits of a standard parameter. */
const Put = z.object({ Value: z.string().max(4096), Type: z.literal('SecureString'), Overwrite: z.boolean() });
const Name = z.string().regex(/^(?!\/(aws|ssm))(\/[\w.-]+){1,15}$/i);

const reply = (status: number, body: object): Reply => ({
  status,
  type: 'application/x-amz-json-1.1',
  body: JSON.stringify(body),
});

/** Enough of SSM's Parameter Store for SecureStrings. */
export class Parameters {
  readonly values = new Map<string, string>();

  answer({ name: operation, input }: Operation): Reply {
    const name = Name.parse(input.Name);
    const value = this.values.get(name);
    if (operation === 'PutParameter') {
      const { Value, Overwrite } = Put.parse(input);
      if (value !== undefined && !Overwrite) return reply(400, { __type: 'ParameterAlreadyExists' });
      this.values.set(name, Value);
      return reply(200, { Tier: 'Standard', Version: 1 });
    }
    if (value === undefined) return reply(400, { __type: 'ParameterNotFound' });
    if (operation === 'GetParameter') {
      return reply(200, { Parameter: { Name: name, Value: input.WithDecryption ? value : btoa('ciphertext') } });
    }
    z.literal('DeleteParameter').parse(operation);
    this.values.delete(name);
    return reply(200, {});
  }
}
