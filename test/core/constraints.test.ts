import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ConstraintError, compileConstraints } from '../../core/engine/constraints.ts';

const node = {
  id: 'abc',
  address: '10.1.2.3',
  spec: { Role: 'worker', Availability: 'active', Labels: { Zone: 'EU-1' } },
  description: {
    Hostname: 'Alpha',
    Platform: { OS: 'linux', Architecture: 'x86_64' },
    Engine: { Labels: { disk: 'ssd' } },
  },
};

test.each([
  ['node.id==abc', true],
  [' NODE.HOSTNAME == alpha ', true],
  ['node.hostname==alp*', false],
  ['node.role!=manager', true],
  ['node.platform.os==linux', true],
  ['node.platform.arch==amd64', false],
  ['node.labels.Zone==eu-1', true],
  ['node.labels.zone==eu-1', false],
  ['node.labels.missing!=x', true],
  ['node.labels.constructor!=x', true],
  ['engine.labels.disk==SSD', true],
  ['node.ip==10.1.2.3', true],
  ['node.ip==10.1.0.0/16', true],
  ['node.ip!=10.1.0.0/16', false],
  ['node.ip!=fd00::/8', true],
  ['node.ip!=10.1', false],
  ['node.colour!=red', false],
])('%s is %s', (expression, matches) => {
  expect(compileConstraints([expression])(node)).toBe(matches);
});

test.each(['node.id', 'x==y', 'node.id==', '1a==b', 'node.id==a=b', 'node.id=="a"'])(
  '%s is malformed',
  (expression) => {
    expect(() => compileConstraints([expression])).toThrow(ConstraintError);
  },
);

test('any text is either refused as a constraint or gives an answer', () => {
  const expression = fc
    .tuple(
      fc.constantFrom('node.ip', 'node.labels.a', ''),
      fc.constantFrom('==', '!=', ''),
      fc.oneof(fc.string(), fc.ipV4Extended(), fc.ipV6()),
      fc.constantFrom('', '/8', '/200'),
    )
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(expression, (text) => {
      try {
        return typeof compileConstraints([text])(node) === 'boolean';
      } catch (error) {
        return error instanceof ConstraintError;
      }
    }),
    { seed: 1, numRuns: 1000 },
  );
});
