import { Document, visit } from 'yaml';
import { quote } from '../../core/util/shell.ts';
import { sortedBy, unlessEmpty } from '../deploy/compose/values.ts';
import { printable } from '../terminal/printable.ts';
import { Draft } from './draft.ts';
import type { LiveStack } from './live-stack.ts';
import { lossesOf } from './losses.ts';
import { serviceEntry } from './service.ts';

const STACK_FILE = 'stack.yml';

export interface Export {
  /** By their names in one folder. */
  files: Map<string, Buffer>;
  /** What differs in Swarm and how to deploy, as lines. The stack file opens with them too. */
  advice: string[];
}

/** A live stack as the files that `docker stack deploy` takes. */
export function exportStack(stack: LiveStack, { runJobs = false } = {}): Export {
  const draft = new Draft(stack, runJobs);
  const services = new Map<string, object>();
  for (const service of sortedBy(stack.services, ({ Spec }) => Spec.Name)) {
    const { Name, TaskTemplate } = service.Spec;
    const key = draft.shortName(Name);
    if (!TaskTemplate?.ContainerSpec) {
      draft.note(Name, 'it is left out, since a stack file holds only containers');
      continue;
    }
    if (services.has(key)) throw new Error(`${key} and ${stack.name}_${key} would have one name in Swarm. Remove one.`);
    if (key === Name) draft.note(Name, `Swarm will call it ${stack.name}_${Name}`);
    services.set(key, serviceEntry(service, draft));
    for (const loss of lossesOf(service.Spec, stack)) draft.note(Name, loss);
  }
  const sections = Object.entries({ services, ...draft.sections }).map(([name, entries]) => [
    name,
    unlessEmpty(Object.fromEntries(entries)),
  ]);
  const advice = adviceOf(draft);
  const yaml = toYaml({ version: `3.${draft.minorVersion}`, ...Object.fromEntries(sections) }, advice);
  return { files: new Map([...draft.files, [STACK_FILE, Buffer.from(yaml)]]), advice };
}

function adviceOf({ notes, steps, stack }: Draft): string[] {
  const deploy = `docker stack deploy --with-registry-auth --compose-file ${STACK_FILE} ${quote(stack.name)}`;
  const indented = (lines: Iterable<string>): string[] => [...lines].map((line) => `  ${printable(line)}`);
  return [
    ...(notes.size > 0 ? ['Before you deploy:', ...indented(notes)] : []),
    'Run these in this folder, against a Swarm manager:',
    ...indented([...steps, deploy]),
  ];
}

/** YAML allows these only as escapes, or reads them as line breaks. */
const UNSAFE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

const PLAIN_KEY = /^(?!(y|n|yes|no|on|off|true|false|null)$)[a-z][\w.-]*$/i;

/** Every value is quoted, and any key that some version of YAML might not read as text. */
function toYaml(content: object, comment: string[]): string {
  const document = new Document(content, { aliasDuplicateObjects: false });
  visit(document, {
    Scalar(place, node) {
      if (typeof node.value !== 'string') return;
      // `docker` substitutes variables in values, but not in keys.
      if (place !== 'key') node.value = node.value.split('$').join('$$');
      if (place !== 'key' || !PLAIN_KEY.test(String(node.value))) node.type = 'QUOTE_DOUBLE';
    },
  });
  document.commentBefore = comment.map((line) => ` ${line}`).join('\n');
  const yaml = document.toString({ doubleQuotedAsJSON: true, lineWidth: 0 });
  return yaml.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
