import { z } from 'zod';
import { unique } from '../../../core/util/collections.ts';

export type KeyPath = readonly PropertyKey[];

/** What is wrong with a file, gathered by key so that the user hears all of it at once. */
export class Findings {
  constructor(
    private readonly path: KeyPath = [],
    private readonly found = { warnings: [] as string[], faults: [] as string[] },
  ) {}

  at(...keys: KeyPath): Findings {
    return new Findings([...this.path, ...keys], this.found);
  }

  /** The stack runs as meant all the same. */
  warn(message: string): undefined {
    this.found.warnings.push(this.line(message));
  }

  /** The stack would run wrongly. */
  refuse(message: string): undefined {
    this.found.faults.push(this.line(message));
  }

  get warnings(): string[] {
    return unique(this.found.warnings);
  }

  throwFaults(): void {
    const faults = unique(this.found.faults).sort();
    if (faults.length > 0) throw new Error(['The Compose file cannot be deployed:', ...faults].join('\n  '));
  }

  private line(message: string): string {
    return this.path.length > 0 ? `${z.core.toDotPath(this.path)}: ${message}` : message;
  }
}
