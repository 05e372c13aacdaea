import { sizeOf } from '../../functions/store/adapters/limits.ts';
import { kindOf } from '../../functions/store/partition.ts';
import type { Item, Table } from '../../functions/store/table.ts';

export async function itemsOf(table: Table): Promise<Item[]> {
  let page = await table.scan();
  const items = [...page.items];
  while (page.next) {
    page = await table.scan(page.next);
    items.push(...page.items);
  }
  return items;
}

export function census(items: Item[]): Map<string, { items: number; bytes: number }> {
  const kinds = new Map<string, { items: number; bytes: number }>();
  for (const item of items) {
    const before = kinds.get(kindOf(item.pk)) ?? { items: 0, bytes: 0 };
    kinds.set(kindOf(item.pk), { items: before.items + 1, bytes: before.bytes + sizeOf(item) });
  }
  return kinds;
}
