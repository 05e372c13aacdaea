import './terminal.css';
import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { useMay } from '../../api/session.ts';
import { Badge } from '../../components/badge.tsx';
import { Empty, Failure } from '../../components/loaded.tsx';
import type { Screen } from './screen.ts';

/** Time to fetch something from another tab. After it, a hidden tab makes no calls. */
const HIDDEN_MINUTES = 4;

interface Session {
  words: string[];
  hangUp: AbortController;
  /** Keys are kept from then on. */
  hasScreen?: boolean;
  /** Words for an orderly end, or what went wrong. */
  outcome?: string | Error;
}

/** Quotes keep a word together. Nothing else is special, as no shell reads the line. */
const wordsOf = (line: string): string[] =>
  [...line.matchAll(/"([^"]*)"|'([^']*)'|\S+/g)].map(([word, double, single]) => double ?? single ?? word);

function hangUpWhenHidden(hangUp: AbortController): void {
  let timer: ReturnType<typeof setTimeout>;
  const watch = (): void => {
    clearTimeout(timer);
    const reason = `Disconnected after ${HIDDEN_MINUTES} minutes in a hidden tab`;
    if (document.visibilityState === 'hidden') timer = setTimeout(() => hangUp.abort(reason), HIDDEN_MINUTES * 60_000);
  };
  document.addEventListener('visibilitychange', watch, { signal: hangUp.signal });
}

/** A terminal in a task's container. Nothing runs, and xterm.js is not fetched, until the user connects. */
export function Terminal({ task }: { task: string }): VNode {
  const may = useMay();
  if (!may('task.exec')) return <Empty>This token may not run commands in tasks.</Empty>;
  return <TaskTerminal key={task} task={task} />;
}

function TaskTerminal({ task }: { task: string }): VNode {
  const box = useRef<HTMLDivElement>(null);
  const button = useRef<HTMLButtonElement>(null);
  const [session, setSession] = useState<Session>();
  const outcome = session?.outcome;
  const isOpen = session !== undefined && outcome === undefined;

  useEffect(() => {
    if (!session) return;
    const { words, hangUp } = session;
    const { signal } = hangUp;
    let screen: Screen | undefined;
    const run = async (): Promise<string> => {
      const { openScreen } = await import('./screen.ts');
      if (signal.aborted || !box.current) throw signal.reason;
      screen = openScreen(box.current);
      setSession({ ...session, hasScreen: true });
      const code = await screen.run(task, words, signal);
      return code === null ? 'Detached' : `Exited with code ${code}`;
    };
    hangUpWhenHidden(hangUp);
    void run()
      .catch((error: Error) => (signal.aborted ? String(signal.reason) : error))
      .then((ending) => {
        hangUp.abort();
        setSession({ ...session, outcome: ending });
        if (box.current?.contains(document.activeElement)) button.current?.focus();
      });
    return () => {
      hangUp.abort();
      screen?.dispose();
    };
  }, [session?.hangUp]);

  return (
    <div class="task-terminal">
      <form
        class="row"
        onSubmit={(event) => {
          event.preventDefault();
          const words = wordsOf(String(new FormData(event.currentTarget).get('command')));
          if (isOpen) session.hangUp.abort('Disconnected');
          else setSession({ words, hangUp: new AbortController() });
        }}
      >
        <label class="row">
          Command
          <input name="command" defaultValue="sh" required disabled={isOpen} autocapitalize="off" spellcheck={false} />
        </label>
        <button ref={button} type="submit" class={isOpen ? undefined : 'primary'}>
          {isOpen ? 'Disconnect' : 'Connect'}
        </button>
        <span role="status">
          {isOpen && (session.hasScreen ? <Badge tone="good">Open</Badge> : <Badge tone="busy">Opening</Badge>)}
          {typeof outcome === 'string' && <Badge tone="idle">{outcome}</Badge>}
        </span>
      </form>
      {outcome instanceof Error && <Failure error={outcome} />}
      <div class="terminal-frame" hidden={!session}>
        <div ref={box} />
      </div>
      <p class="muted">
        {session
          ? 'Shift+Tab leaves the terminal. Leaving this page hangs up on the command.'
          : "The command runs in the task's container. The audit trail records the session, and not what you type."}
      </p>
    </div>
  );
}
