import type { Problem } from './diagnosis.ts';

// Apart from the schemas, so that the dashboard can use it without loading them.

export const refusalInWords = ({ Reason, Count, Nodes }: NonNullable<Problem['Refusals']>[number]): string =>
  `${Nodes.join(', ')}${Count > Nodes.length ? ` and ${Count - Nodes.length} more` : ''}: ${Reason}`;
