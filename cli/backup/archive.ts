import { scryptSync } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { SavedItem, SavedValue } from '../../core/protocol/backup.ts';
import { type Random, randomId } from '../../core/util/ids.ts';
import { seal, unseal } from '../../core/util/seal.ts';

// A backup's file: one line of JSON in the clear, then a line of JSON for each item and value, gzipped and sealed.

const FORMAT = 1;
const NEWLINE = 0x0a;
const Header = z.object({ starling: z.literal('backup'), format: z.int(), salt: z.string() });
const Entry = z.union([SavedItem, SavedValue]);

export interface Snapshot {
  items: SavedItem[];
  values: SavedValue[];
}

/** Only `values` is ever sent to a server. */
export interface Keys {
  salt: string;
  file: Buffer;
  values: Buffer;
}

function deriveKeys(passphrase: string, salt: string): Keys {
  const keys = scryptSync(passphrase.normalize('NFC'), salt, 64, { N: 2 ** 17, r: 8, p: 1, maxmem: 256 * 2 ** 20 });
  return { salt, file: keys.subarray(0, 32), values: keys.subarray(32) };
}

export function newKeys(passphrase: string, random: Random): Keys {
  return deriveKeys(passphrase, randomId(random));
}

export function writeArchive({ items, values }: Snapshot, keys: Keys, random: Random): Buffer {
  const header = JSON.stringify({ starling: 'backup', format: FORMAT, salt: keys.salt });
  const lines = [...items, ...values].map((entry) => Buffer.from(`${JSON.stringify(entry)}\n`));
  return Buffer.concat([Buffer.from(`${header}\n`), seal(keys.file, header, gzipSync(Buffer.concat(lines)), random)]);
}

export function readArchive(file: Buffer, passphrase: string): { snapshot: Snapshot; keys: Keys } {
  const end = file.subarray(0, 1000).indexOf(NEWLINE);
  const headerText = file.toString('utf8', 0, Math.max(end, 0));
  const header = readHeader(headerText);
  const keys = deriveKeys(passphrase, header.salt);
  const packed = unseal(keys.file, headerText, file.subarray(end + 1));
  if (!packed) throw new Error('Cannot open the backup: the passphrase is wrong, or the file is damaged or cut short.');

  const snapshot: Snapshot = { items: [], values: [] };
  const lines = gunzipSync(packed);
  for (let from = 0, to = lines.indexOf(NEWLINE); to !== -1; from = to + 1, to = lines.indexOf(NEWLINE, from)) {
    const entry = Entry.parse(JSON.parse(lines.toString('utf8', from, to)));
    if ('pk' in entry) snapshot.items.push(entry);
    else snapshot.values.push(entry);
  }
  return { snapshot, keys };
}

function readHeader(text: string): z.infer<typeof Header> {
  let header: z.infer<typeof Header>;
  try {
    header = Header.parse(JSON.parse(text));
  } catch {
    throw new Error('That is not a Starling backup. "starling backup" makes one.');
  }
  if (header.format > FORMAT) {
    throw new Error(
      `The backup has format ${header.format}, and this version reads up to ${FORMAT}. Upgrade Starling.`,
    );
  }
  return header;
}
