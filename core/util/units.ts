const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];

const rounded = (amount: number): number => Math.round(amount * 100) / 100;

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), BYTE_UNITS.length - 1);
  return `${rounded(bytes / 1024 ** power)} ${BYTE_UNITS[power]}`;
}

export const formatCpus = (nanoCpus: number): string => counted(rounded(nanoCpus / 1e9), 'CPU');

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
