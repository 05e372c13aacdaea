import type { CheckedPair, NetworkCheck } from '../../core/protocol/network-check.ts';
import { printable } from '../terminal/printable.ts';
import { table } from '../terminal/table.ts';

/** One closed port fails many pairs alike. */
const FAULTS_EXPLAINED = 10;

function rowOf({ Nodes, Path, Relay, RoundTripMs, MTU }: CheckedPair): string[] {
  return [
    ...Nodes.map(({ Name }) => Name),
    Relay ? `${Path} by ${Relay.Name}` : Path,
    RoundTripMs === undefined ? '-' : `${RoundTripMs.toFixed(2)} ms`,
    String(MTU ?? '-'),
  ].map(printable);
}

export function checkText({ Name, Encrypted, Summary, Pairs, Unchecked }: NetworkCheck): string {
  const faults = Pairs.flatMap(({ Fault }) => Fault ?? []);
  const hidden = faults.length - FAULTS_EXPLAINED;
  const paragraphs = [
    [`network ${Name}${Encrypted ? ' (encrypted)' : ''}: ${Summary}`],
    Pairs.length > 0 ? table([['NODE', 'PEER', 'PATH', 'ROUND TRIP', 'MTU'], ...Pairs.map(rowOf)]).split('\n') : [],
    ...faults.slice(0, FAULTS_EXPLAINED).map(({ Cause, Fix }) => [`error: ${Cause}`, `  What to do: ${Fix}`]),
    hidden > 0 ? [`and ${hidden} more, which --json lists`] : [],
    Unchecked.map((node) => `notice: ${node.Name} was not checked. ${node.Reason}`),
  ];
  return paragraphs
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(printable).join('\n'))
    .join('\n\n');
}
