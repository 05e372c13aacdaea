import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';

const WORDS = new Intl.RelativeTimeFormat('en', { style: 'narrow' });
const UNITS = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
] as const;

function relative(seconds: number): string {
  const [unit, size] = UNITS.find(([, each]) => Math.abs(seconds) >= each) ?? ['second', 1];
  return WORDS.format(Math.trunc(seconds / size), unit);
}

/** How long ago, or how soon. */
export function Ago({ at }: { at: string | number }): VNode {
  const date = new Date(at);
  const wordsNow = (): string => relative((date.getTime() - Date.now()) / 1000);
  const [, setWords] = useState(wordsNow);
  useEffect(() => {
    const timer = setInterval(() => setWords(wordsNow()), 1000);
    return () => clearInterval(timer);
  }, [at]);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {wordsNow()}
    </time>
  );
}
