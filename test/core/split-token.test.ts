import fc from 'fast-check';
import { expect, test } from 'vitest';
import { joinShares, splitSecret, withoutShare } from '../../core/protocol/split-token.ts';

test('both shares give the secret back, and neither holds it', () => {
  const secrets = fc.stringMatching(/^[0-9a-z]{25}$/);
  const holds = (secret: string) => {
    const { path, bearer } = splitSecret(secret);
    expect(path + bearer).not.toContain(secret);
    expect(joinShares({ path: `${path}/v1.47/services`, bearer })).toBe(secret);
    expect(joinShares({ path: '/v1.47/services', bearer })).toBeUndefined();
    expect(joinShares({ path: `${path}/v1.47/services`, bearer: '' })).toBeUndefined();
    expect(withoutShare(`${path}/_ping`)).toBe('/_ping');
  };
  fc.assert(fc.property(secrets, holds), { seed: 1 });
});
