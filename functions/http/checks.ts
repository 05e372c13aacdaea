import { BadTemplate } from '../../core/template/task-templates.ts';
import { invalid } from './errors.ts';

export function oneOf(field: string, value: string | undefined, allowed: string[]): void {
  if (value && !allowed.includes(value))
    throw invalid(`invalid ${field}: "${value}"; use one of ${allowed.join(', ')}`);
}

export function notNegative(field: string, value: number | undefined): void {
  if (value !== undefined && value < 0) throw invalid(`${field} cannot be negative`);
}

export function firstRepeat(keys: string[]): string | undefined {
  const seen = new Set<string>();
  return keys.find((key) => seen.size === seen.add(key).size);
}

export function checkName(name: string): void {
  if (name.length > 63) throw invalid('name must be 63 characters or fewer');
  if (!/^[a-z0-9]([\w-]*[a-z0-9])?$/i.test(name)) {
    throw invalid('name must be valid as a DNS name component: letters and digits, with - and _ inside');
  }
}

export function refusingBadTemplates(work: () => unknown): void {
  try {
    work();
  } catch (error) {
    throw error instanceof BadTemplate ? invalid(error.message) : error;
  }
}
