import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { framedLines, terminalLines } from '../../../agent/docker/logs.ts';
import { chunks } from '../../../core/util/collections.ts';

const TIME = '2026-01-02T03:04:05.123456789Z';

function frame(stream: number, message: string) {
  return `${String.fromCharCode(stream, 0, 0, 0, 0, 0, 0, message.length)}${message}`;
}

function parse(parser: typeof framedLines, text: string, size = 7) {
  const parts = chunks([...Buffer.from(text, 'latin1')], size).map((part) => Buffer.from(part));
  return Readable.from(parser(Readable.from(parts))).toArray();
}

test.each([1, 7, 1000])("the engine's streams read the same in parts of %i bytes", async (size) => {
  const messages = [`${TIME}  a \xff`, `${TIME}  b\r\n`, '2026-01-02T04:04:05.123456789+01:00 k=v end'];
  const lines = [
    { stream: 'stdout', time: TIME, attributes: '', bytes: 'a \xff' },
    { stream: 'stdout', time: TIME, attributes: '', bytes: 'b\r\n' },
    { stream: 'stdout', time: TIME, attributes: 'k=v', bytes: 'end' },
  ];
  expect(await parse(terminalLines, messages.join(''), size)).toEqual(lines);
  expect(await parse(framedLines, messages.map((message) => frame(1, message)).join(''), size)).toEqual(lines);
});

test("the engine's complaints, and a stream cut short, are errors", async () => {
  const complaint = 'Error grabbing logs: bad file\n';
  await expect(parse(framedLines, frame(3, complaint))).rejects.toThrow('bad file');
  await expect(parse(terminalLines, complaint)).rejects.toThrow('bad file');
  await expect(parse(framedLines, frame(1, `${TIME}  line\n`).slice(0, -1))).rejects.toThrow('broke off');
});
