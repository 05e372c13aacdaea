/** An account's quota of invocations at once, which all of its functions share. */
export class Concurrency {
  quota = 1000;
  running = 0;
  throttled = 0;

  /** Gives undefined, and runs nothing, when the quota is used up. */
  admit<T>(invocation: () => Promise<T>): Promise<T> | undefined {
    if (this.running >= this.quota) {
      this.throttled++;
      return undefined;
    }
    this.running++;
    return invocation().finally(() => this.running--);
  }
}
