import { z } from 'zod';

// Lists that the server searches, sorts and cuts, so that a reply's size does not grow with the cluster.

export const PageQuery = z.object({
  search: z.string().max(200).default(''),
  offset: z.coerce.number().int().nonnegative().default(0),
  limit: z.coerce.number().int().min(1).max(200).default(50),
});
export type PageQuery = z.infer<typeof PageQuery>;

export interface Paged<Row> {
  Rows: Row[];
  Offset: number;
  Limit: number;
  /** How many match the search. */
  Total: number;
}

/** A page past the end gives the last one, as a list may shrink while it is read. */
export function pageOf<Row>(
  rows: Row[],
  { search, offset, limit }: PageQuery,
  textOf: (row: Row) => string,
): Paged<Row> {
  const wanted = search.trim().toLowerCase();
  const matches = wanted ? rows.filter((row) => textOf(row).toLowerCase().includes(wanted)) : rows;
  const from = offset < matches.length ? offset : Math.max(0, Math.ceil(matches.length / limit) - 1) * limit;
  return { Rows: matches.slice(from, from + limit), Offset: from, Limit: limit, Total: matches.length };
}
