// Amounts as a stack file spells them, with nothing rounded.

type Units = [suffix: string, size: number][];

const TIMES: Units = [
  ['h', 3600e9],
  ['m', 60e9],
  ['s', 1e9],
  ['ms', 1e6],
  ['ns', 1],
];
const SIZES: Units = [
  ['G', 2 ** 30],
  ['M', 2 ** 20],
  ['K', 2 ** 10],
  ['', 1],
];

function inLargest(units: Units, amount: number): string {
  const [suffix, size] = units.find(([, each]) => amount % each === 0) ?? ['', 1];
  return `${amount / size}${suffix}`;
}

export function duration(nanos: number | undefined): string | undefined {
  if (nanos === undefined) return undefined;
  return nanos === 0 ? '0s' : inLargest(TIMES, nanos);
}

export const bytes = (amount?: number): string | undefined => (amount ? inLargest(SIZES, amount) : undefined);

export const cpus = (nanoCpus?: number): string | undefined =>
  nanoCpus ? (nanoCpus / 1e9).toFixed(9).replace(/\.?0+$/, '') : undefined;
