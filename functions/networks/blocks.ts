import type { Random } from '../../core/util/ids.ts';
import type { Addressing } from './records.ts';
import { type Span, spanOf, toAddress, toCidr, toNumber } from './subnets.ts';

/** Small in a small subnet, so that every node can have some. The stored format depends on these. */
function blockSizeFor(addresses: number): number {
  if (addresses <= 32) return 1;
  if (addresses <= 128) return 2;
  return addresses <= 4096 ? 4 : 8;
}

const LARGEST_ENGINE_RANGE = 32;

/** A subnet cut into equal blocks, which are what nodes and virtual IPs claim. */
export class BlockMap {
  private readonly span: Span;
  private readonly blockSize: number;
  private readonly reserved: Set<number>;

  constructor({ subnet, range, gateway, auxiliary = {} }: Addressing) {
    const { first, size } = spanOf(subnet);
    this.span = spanOf(range ?? subnet);
    this.blockSize = blockSizeFor(this.span.size);
    this.reserved = new Set([first, first + size - 1, ...[gateway, ...Object.values(auxiliary)].map(toNumber)]);
  }

  addresses(block: number): string[] {
    const first = this.span.first + block * this.blockSize;
    return sequence(first, this.blockSize).flatMap((number) => (this.reserved.has(number) ? [] : toAddress(number)));
  }

  blockOf(address: string): number {
    return Math.floor((toNumber(address) - this.span.first) / this.blockSize);
  }

  /** Of an aligned run of blocks. */
  cidrOf(run: number[]): string {
    return toCidr({ first: this.span.first + Math.min(...run) * this.blockSize, size: run.length * this.blockSize });
  }

  /** The lowest block that is not taken. */
  lowestFree(taken: ReadonlySet<number>): number | undefined {
    return this.findRun(1, 0, (block) => !taken.has(block) && this.addresses(block).length > 0)?.[0];
  }

  /** Any block that is not taken. Nodes that ask together then seldom want the same one. */
  anyFree(taken: ReadonlySet<number>, random: Random): number | undefined {
    return this.findRun(1, random(this.count), (block) => !taken.has(block) && this.addresses(block).length > 0)?.[0];
  }

  /** An aligned run for an engine, which knows nothing of reserved addresses. It is shorter when room is scarce. */
  freeEngineRun(taken: ReadonlySet<number>, random: Random): number[] | undefined {
    const wanted = Math.min(LARGEST_ENGINE_RANGE, Math.max(2, this.blockSize, this.span.size / 512));
    const isWhole = (block: number): boolean => !taken.has(block) && this.addresses(block).length === this.blockSize;
    for (let length = wanted / this.blockSize; length >= 1; length /= 2) {
      const run = this.findRun(length, random(this.count / length), isWhole);
      if (run) return run;
    }
    return undefined;
  }

  private get count(): number {
    return this.span.size / this.blockSize;
  }

  private findRun(length: number, from: number, isFree: (block: number) => boolean): number[] | undefined {
    const runs = this.count / length;
    for (let step = 0; step < runs; step++) {
      const run = sequence(((from + step) % runs) * length, length);
      if (run.every(isFree)) return run;
    }
    return undefined;
  }
}

function sequence(first: number, length: number): number[] {
  return Array.from({ length }, (_, offset) => first + offset);
}

export function exhausted({ name, range, subnet }: Addressing & { name: string }): string {
  return `network ${name} has no free address left in ${range ?? subnet}; create it again with a larger subnet`;
}
