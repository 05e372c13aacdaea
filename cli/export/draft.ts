import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import { sameJson } from '../../core/util/collections.ts';
import { quote } from '../../core/util/shell.ts';
import { unlessEmpty } from '../deploy/compose/values.ts';
import type { LiveStack } from './live-stack.ts';

export type Labels = Record<string, string>;
type Section = 'networks' | 'volumes' | 'secrets' | 'configs';

/** What a stack's services gather as they are written: the file's other sections, and all that goes with the file. */
export class Draft {
  readonly sections: Record<Section, Map<string, object>> = {
    networks: new Map(),
    volumes: new Map(),
    secrets: new Map(),
    configs: new Map(),
  };
  readonly files = new Map<string, Buffer>();
  /** Commands to run on a Swarm manager before the deploy. */
  readonly steps = new Set<string>();
  readonly notes = new Set<string>();
  /** Of the format 3.x. It stays as low as it can, so that an old `docker` reads the file. */
  minorVersion = 9;

  constructor(
    readonly stack: LiveStack,
    readonly runsJobs: boolean,
  ) {}

  /** Gives the key by which services refer to the object. Its true name is spelt out, so any free key will do. */
  declare(section: Section, name: string, fields: object): string {
    const [entries, entry] = [this.sections[section], { name, ...fields }];
    const stem = this.shortName(name).replace(/[^\w.-]+/g, '_') || '_';
    let key = stem;
    for (let count = 2; entries.has(key) && !sameJson(entries.get(key), entry); count++) key = `${stem}-${count}`;
    entries.set(key, entry);
    return key;
  }

  shortName(name: string): string {
    const prefix = `${this.stack.name}_`;
    return name.startsWith(prefix) && name !== prefix ? name.slice(prefix.length) : name;
  }

  owns(labels: Labels = {}): boolean {
    return labels[STACK_LABEL] === this.stack.name;
  }

  step(...words: string[]): void {
    this.steps.add(words.map(shellWord).join(' '));
  }

  note(subject: string, text: string): void {
    this.notes.add(`${subject}: ${text}`);
  }

  /** Passes on a value that only a later format can hold. */
  since<T>(minorVersion: number, value: T): T | undefined {
    if (!value) return undefined;
    this.minorVersion = Math.max(this.minorVersion, minorVersion);
    return value;
  }
}

const shellWord = (word: string): string => (/^[\w.=/-]+$/.test(word) ? word : quote(word));

export const flagsOf = (flag: string, values: Labels = {}): string[] =>
  Object.entries(values).flatMap(([name, value]) => [flag, `${name}=${value}`]);

/** Without those that `docker stack deploy` adds by itself. */
export function ownLabels(labels: Labels = {}, ...dropped: string[]): Labels | undefined {
  const added = [STACK_LABEL, 'com.docker.stack.image', ...dropped];
  return unlessEmpty(Object.fromEntries(Object.entries(labels).filter(([name]) => !added.includes(name))));
}
