import './logs.css';
import { Download, Pause, Play, TriangleAlert } from 'lucide-preact';
import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { useLocation } from 'preact-iso/router';
import type { PolledLine } from '../../../core/protocol/log-poll.ts';
import { path, withQuery } from '../../api/client.ts';
import { Empty, Failure, Loading } from '../../components/loaded.tsx';
import { type Log, useLog } from './use-log.ts';

const AT_END_PX = 24;
const CLOCK = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });

/** A rollout gives a slot a new task, so the ID is part of the name. */
const sourceOf = ({ Slot, Task }: PolledLine): string => `${Slot === undefined ? '' : `${Slot}.`}${Task.slice(-5)}`;

function download(name: string, lines: PolledLine[]): void {
  const text = lines.map(({ Time, Task, Stream, Text }) => `${Time} ${Task} ${Stream} ${Text}\n`);
  const href = URL.createObjectURL(new Blob(text, { type: 'text/plain' }));
  Object.assign(document.createElement('a'), { href, download: `${name}.log` }).click();
  URL.revokeObjectURL(href);
}

/** Live logs of a service's tasks, or of one. */
export function Logs({ service, task }: { service: string; task?: string }): VNode {
  const { path: here, query, route } = useLocation();
  const [isPaused, setPaused] = useState(false);
  const address = task ? path`/starling/tasks/${task}/log-poll` : path`/starling/services/${service}/log-poll`;
  const { data: log, error } = useLog(address, isPaused);
  const search = query.search ?? '';
  const matches = (line: PolledLine): boolean =>
    `${sourceOf(line)} ${line.Text}`.toLowerCase().includes(search.toLowerCase());
  const found = useMemo(() => log?.Lines.filter(matches) ?? [], [log?.Lines, search]);

  return (
    <div class="logs">
      <div class="row">
        <input
          type="search"
          aria-label="Search the lines"
          placeholder="Search the lines"
          value={search}
          onInput={({ currentTarget: { value } }) => route(withQuery(here, { ...query, search: value }), true)}
        />
        <button type="button" onClick={() => setPaused(!isPaused)}>
          {isPaused ? <Play /> : <Pause />} {isPaused ? 'Resume' : 'Pause'}
        </button>
        {found.length > 0 && (
          <button type="button" onClick={() => download(task ?? service, found)}>
            <Download /> Download
          </button>
        )}
        {log && (
          <span class="muted">
            {isPaused && 'Paused · '}
            {search && `${found.length.toLocaleString()} of `}
            {log.Lines.length.toLocaleString()} lines
            {log.dropped > 0 && ` · ${log.dropped.toLocaleString()} older ones dropped`}
          </span>
        )}
      </div>
      {error && <Failure error={error} />}
      {log?.Problem && (
        <p class="notice warning">
          <TriangleAlert /> <span>Some lines are missing for now: {log.Problem}</span>
        </p>
      )}
      {log ? <Lines log={log} found={found} hasSources={!task} /> : !error && !isPaused && <Loading />}
    </div>
  );
}

/** Follows the newest line, unless the reader has scrolled away from it. */
function Lines({ log, found, hasSources }: { log: Log; found: PolledLine[]; hasSources: boolean }): VNode {
  const box = useRef<HTMLElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [found]);
  const rows = useMemo(() => {
    const numbers = new Map(log.Lines.map((line, at) => [line, log.dropped + at]));
    return found.map((line) => <Line key={numbers.get(line)} line={line} hasSource={hasSources} />);
  }, [found]);
  return (
    <section
      ref={box}
      class="log-lines"
      aria-label="Log lines"
      // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
      tabIndex={0}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        isAtEnd.current = scrollHeight - scrollTop - clientHeight < AT_END_PX;
      }}
    >
      {rows.length > 0 ? rows : <Empty>{log.Lines.length > 0 ? 'No line matches.' : 'No lines yet.'}</Empty>}
    </section>
  );
}

const Line = ({ line, hasSource }: { line: PolledLine; hasSource: boolean }): VNode =>
  useMemo(
    () => (
      <div>
        <time dateTime={new Date(line.Time).toISOString()} title={line.Time}>
          {CLOCK.format(new Date(line.Time))}
        </time>
        {hasSource && <span class="log-source">{sourceOf(line)}</span>}
        <span class="log-stream">{line.Stream === 'stderr' && 'err'}</span>
        <span class="log-text">{line.Text}</span>
      </div>
    ),
    [line],
  );
