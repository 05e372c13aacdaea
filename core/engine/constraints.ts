import ipaddr from 'ipaddr.js';
import type { NodeDescription, NodeSpec } from './node.ts';

/** What a constraint or a spread preference can ask about a node. */
export interface NodeFacts {
  id: string;
  /** The ID that its host had in an imported Swarm. `node.id` matches that too, so stack files keep working. */
  swarmId?: string;
  address: string;
  spec: NodeSpec;
  description: NodeDescription;
}

export interface Constraint {
  key: string;
  equals: boolean;
  value: string;
}

export class ConstraintError extends Error {}

const KEY = /^[a-z_][a-z0-9\-_.]+$/i;
const VALUE = /^[a-z0-9\s:\-_.*()?+[\]\\^$|/]+$/i;

export function parseConstraint(expression: string): Constraint {
  const operator = ['==', '!='].find((candidate) => expression.includes(candidate));
  if (operator === undefined) {
    throw new ConstraintError(`constraint '${expression}' expected one operator from ==, !=`);
  }
  const at = expression.indexOf(operator);
  const key = expression.slice(0, at).trim();
  const value = expression.slice(at + operator.length).trim();
  if (!KEY.test(key)) throw new ConstraintError(`key '${key}' is invalid in constraint '${expression}'`);
  if (!VALUE.test(value)) throw new ConstraintError(`value '${value}' is invalid in constraint '${expression}'`);
  return { key, equals: operator === '==', value };
}

type Attribute = (node: NodeFacts) => string;

const ATTRIBUTES = new Map<string, Attribute>([
  ['node.hostname', (node) => node.description.Hostname],
  ['node.role', (node) => node.spec.Role],
  ['node.platform.os', (node) => node.description.Platform.OS ?? ''],
  ['node.platform.arch', (node) => node.description.Platform.Architecture ?? ''],
]);

/** Reads `node.labels.X` or `engine.labels.X`. A missing label reads as empty. */
export function labelReader(key: string): Attribute | undefined {
  const [, owner, name] = /^(node|engine)\.labels\.(.+)$/i.exec(key) ?? [];
  if (owner === undefined || name === undefined) return undefined;
  const ofNode = owner.toLowerCase() === 'node';
  return (node) => {
    const labels = ofNode ? node.spec.Labels : node.description.Engine.Labels;
    return (Object.hasOwn(labels, name) && labels[name]) || '';
  };
}

type Test = (node: NodeFacts) => boolean;

function addressTest(value: string): Test | undefined {
  const isAddress = (text: string): boolean => ipaddr.IPv4.isValidFourPartDecimal(text) || ipaddr.IPv6.isValid(text);
  if (isAddress(value)) {
    const wanted = ipaddr.process(value).toString();
    return (node) => ipaddr.process(node.address).toString() === wanted;
  }
  if (!ipaddr.isValidCIDR(value) || !isAddress(value.split('/')[0] ?? '')) return undefined;
  const range = ipaddr.parseCIDR(value);
  return (node) => {
    const address = ipaddr.process(node.address);
    return address.kind() === range[0].kind() && address.match(range);
  };
}

function equalityTest({ key, value }: Constraint): Test | undefined {
  if (key.toLowerCase() === 'node.ip') return addressTest(value);
  const wanted = value.toLowerCase();
  if (key.toLowerCase() === 'node.id') return ({ id, swarmId }) => id.toLowerCase() === wanted || swarmId === wanted;
  const read = ATTRIBUTES.get(key.toLowerCase()) ?? labelReader(key);
  return read && ((node) => read(node).toLowerCase() === wanted);
}

/** An unknown key or a malformed address is well formed, yet matches no node under either operator. */
export function canEverMatch(constraint: Constraint): boolean {
  return equalityTest(constraint) !== undefined;
}

export function compileConstraints(expressions: readonly string[] = []): Test {
  const tests = expressions.map(parseConstraint).map((constraint): Test => {
    const isEqual = equalityTest(constraint);
    return (node) => isEqual !== undefined && isEqual(node) === constraint.equals;
  });
  return (node) => tests.every((test) => test(node));
}
