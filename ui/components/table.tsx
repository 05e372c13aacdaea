import type { ComponentChildren, VNode } from 'preact';
import { Empty } from './loaded.tsx';

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  isNumeric?: boolean;
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  keyOf: (row: Row) => string;
  /** What to say, and to do, when there are no rows. */
  empty: ComponentChildren;
}

/** On a phone each row becomes a card, with the first column as its title. A column with nothing in it is left out. */
export function Table<Row>({ label, columns: all, rows, keyOf, empty }: TableProps<Row>): VNode {
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  const columns = all.filter(({ cell }) => rows.some((row) => (cell(row) ?? '') !== ''));
  const classOf = ({ isNumeric }: Column<Row>): string | undefined => (isNumeric ? 'numeric' : undefined);
  return (
    <table aria-label={label}>
      <thead>
        <tr>
          {columns.map((column) => (
            <th key={column.title} scope="col" class={classOf(column)}>
              {column.title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map((column) => (
              <td key={column.title} data-title={column.title} class={classOf(column)}>
                {column.cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
