/**
 * A text file as it was meant, however it was saved. Windows saves UTF-16, with a mark or without; as in YAML's own
 * rule, a first character of ASCII then gives it away.
 */
export function decodeText(bytes: Buffer): string {
  const mark = bytes.subarray(0, 2).toString('hex');
  const encoding = /^(feff|00..)$/.test(mark) ? 'utf-16be' : /^(fffe|..00)$/.test(mark) ? 'utf-16le' : 'utf-8';
  return new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, '\n');
}
