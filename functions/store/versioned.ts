/** What the Engine API shows as ID, Version.Index, CreatedAt and UpdatedAt. */
export interface Versioned {
  id: string;
  version: number;
  createdAt: number;
  updatedAt: number;
}

export function firstVersion(id: string, now: number): Versioned {
  return { id, version: 1, createdAt: now, updatedAt: now };
}

export function nextVersion<T extends Versioned>(record: T, now: number): T {
  return { ...record, version: record.version + 1, updatedAt: now };
}
