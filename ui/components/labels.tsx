import './labels.css';
import { Fragment, type VNode } from 'preact';
import { useState } from 'preact/hooks';

/** Labels or options, as the value of a fact. */
export function pairsOf(pairs: Record<string, string> | null | undefined): VNode | undefined {
  const shown = Object.entries(pairs ?? {}).map(([key, value]) => <code key={key}>{`${key}=${value}`}</code>);
  return shown.length > 0 ? <div class="pairs">{shown}</div> : undefined;
}

export function labelsIn(form: FormData): Record<string, string> {
  const values = form.getAll('value').map(String);
  const rows = form.getAll('key').map((key, at) => [String(key), values[at] ?? ''] as const);
  const labels = rows.filter(([key]) => key !== '');
  const repeated = labels.find(([key], at) => labels.findIndex(([other]) => other === key) < at);
  if (repeated) throw new Error(`The key ${repeated[0]} is given twice. Keep one.`);
  return Object.fromEntries(labels);
}

/** There is always an empty row at the end. */
export function LabelFields({ labels }: { labels: Record<string, string> }): VNode {
  const [rows, setRows] = useState<[string, string][]>([...Object.entries(labels), ['', '']]);
  return (
    <div class="label-fields">
      {rows.map(([key, value], at) => {
        // An input would drop the line breaks.
        const Value = value.includes('\n') ? 'textarea' : 'input';
        return (
          <Fragment key={at}>
            <input
              name="key"
              aria-label={`Key ${at + 1}`}
              placeholder="Key"
              defaultValue={key}
              onInput={() => at === rows.length - 1 && setRows([...rows, ['', '']])}
            />
            <Value name="value" aria-label={`Value ${at + 1}`} placeholder="Value" defaultValue={value} />
          </Fragment>
        );
      })}
    </div>
  );
}
