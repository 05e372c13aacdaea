/** What a page asks of its reader: to run a command, and perhaps see some output, or to save a file. */
export type Step = { command: string; shows?: RegExp } | { file: string; content: string };

/**
 * Each line of an `sh` block is a command. A `text` block is the output of the command before it. A `yaml` block is a
 * file, which its first line names.
 */
export function stepsOf(page: string): Step[] {
  const steps: Step[] = [];
  for (const [, language, body] of page.matchAll(/^```(\w*)\n(.*?)\n```$/gms)) {
    const last = steps.at(-1);
    const file = /^# (\S+)\n/.exec(body)?.[1];
    if (language === 'sh') steps.push(...body.split('\n').map((command) => ({ command })));
    else if (language === 'text' && last && 'command' in last) last.shows = patternOf(body);
    else if (language === 'yaml' && file) steps.push({ file, content: `${body}\n` });
    else throw new Error(`This block is no command, output or named file:\n${body}`);
  }
  return steps;
}

/** The lines must follow each other. Columns may have any width, and `…` is anything within a line. */
function patternOf(output: string): RegExp {
  const lines = output.split('\n').map((line) =>
    line
      .replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')
      .replaceAll(/ +/g, ' +')
      .replaceAll('…', '.*'),
  );
  return new RegExp(`^${lines.join(' *\\n')} *$`, 'm');
}
