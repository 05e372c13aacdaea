import { discreetly } from '../http/discretion.ts';
import { ApiError } from '../http/errors.ts';
import { Unavailable } from '../networks/unavailable.ts';

/** A template's error quotes the template, and a password with braces in it looks like one. */
const forPlan = (message: string): string =>
  message
    .replace(/^rpc error: code = \w+ desc = /, '')
    .replace(/^expanding ((?:env|volume option) \S+) failed: .*/s, '$1 is not a valid template; write {{"{{"}} for {{');

/** Collects what is wrong with a stack, so that one fault does not hide the next. A subject is as `service shop_web`. */
export class Findings {
  readonly errors: string[] = [];
  readonly warnings: string[] = [];

  /** Discreet findings name nothing of other stacks. */
  constructor(readonly isDiscreet: boolean) {}

  refuse(subject: string, fault: string): void {
    this.errors.push(`${subject}: ${fault}`);
  }

  warn(subject: string, ...remarks: string[]): void {
    this.warnings.push(...remarks.map((remark) => `${subject}: ${remark}`));
  }

  /** Runs a check that a real write runs. Its refusal is noted, and gives undefined. */
  attempt<T>(subject: string, check: () => T, fix?: string): T | undefined {
    try {
      return check();
    } catch (error) {
      if (!(error instanceof ApiError || error instanceof Unavailable)) throw error;
      this.refuse(subject, forPlan(this.isDiscreet ? discreetly(error) : error.message) + (fix ? `; ${fix}` : ''));
      return undefined;
    }
  }
}
