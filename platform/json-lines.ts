/** The engine's streams of events and of pull progress. A broken connection is thrown, and does not look like an end. */
export async function* jsonLines(stream: NodeJS.ReadableStream): AsyncGenerator<unknown> {
  for await (const line of textLines(stream)) yield JSON.parse(line);
}

/** The lines that are not blank. */
export async function* textLines(stream: NodeJS.ReadableStream): AsyncGenerator<string> {
  let unfinished = '';
  for await (const chunk of stream.setEncoding('utf8')) {
    const lines = (unfinished + chunk).split('\n');
    unfinished = lines.pop() ?? '';
    yield* lines.filter((line) => line.trim() !== '');
  }
  if (unfinished.trim() !== '') yield unfinished;
}
