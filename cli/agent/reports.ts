import type { Finding } from '../../agent/check/finding.ts';
import type { Departure } from '../../agent/leave.ts';

const MARKS = { ok: 'ok', warning: 'warn', failure: 'FAIL' };

export function checkReport(findings: Finding[]): string {
  const line = (mark: string, subject: string, words: string): string => mark.padEnd(6) + subject.padEnd(12) + words;
  return findings
    .flatMap((finding) => [
      line(MARKS[finding.verdict], finding.subject, finding.detail),
      ...(finding.verdict === 'ok' ? [] : [line('', '', `Fix: ${finding.fix}`)]),
    ])
    .join('\n');
}

export function leaveReport({ nodeId, isFolderKept }: Departure, dataDir: string): string {
  return [
    nodeId === undefined
      ? 'This host had not joined a cluster.'
      : "This node's containers, networks, secrets and mounts are gone. Images and the data in volumes are kept.",
    isFolderKept ? `${dataDir} is kept, as it holds files that the agent did not make.` : `${dataDir} is deleted.`,
    ...(nodeId === undefined
      ? []
      : ['If the cluster still lists the node, run there:', `  docker node rm --force ${nodeId}`]),
  ].join('\n');
}
